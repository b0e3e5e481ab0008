"""Cut a video into the views that a model averages. Every evaluation goes through here."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from av import VideoFrame

from unite_sdk.errors import UsageError
from unite_sdk.video.decode import decode
from unite_sdk.video.identity import Video
from unite_sdk.video.pixels import Pixels, Resizer
from unite_sdk.video.sampling import clip_positions, crop_offsets
from unite_sdk.video.workers import isolated


@dataclass(frozen=True)
class Sampling:
    frames: int
    size: int
    clips: int = 4
    crops: int = 3


def read_views(video: Video | Pixels, sampling: Sampling) -> Pixels:
    """`[clips * crops, frames, size, size, 3]`, from a video or from an RGB array of its frames.

    A square video's crops are all the same, so it gets one: the mean does not change.
    """
    choose = partial(clip_positions, frames=sampling.frames, clips=sampling.clips)
    if isinstance(video, Video):
        clips = isolated(decode, video, choose, sampling.size).frames
    else:
        _check_array(video)
        resize, positions = Resizer(sampling.size), choose(len(video))
        scaled = {
            position: resize(VideoFrame.from_ndarray(np.ascontiguousarray(video[position]), "rgb24"))
            for position in np.unique(positions)
        }
        clips = np.array([[scaled[position] for position in clip] for clip in positions])
    return _crop(clips, sampling)


def _crop(clips: Pixels, sampling: Sampling) -> Pixels:
    height, width = clips.shape[2:4]
    size = sampling.size
    crops = [
        clips[:, :, :, offset : offset + size] if width > height else clips[:, :, offset : offset + size]
        for offset in crop_offsets(max(height, width), size, sampling.crops if width != height else 1)
    ]
    return np.stack(crops, axis=1).reshape(-1, sampling.frames, size, size, 3)


def _check_array(video: np.ndarray) -> None:
    if video.dtype != np.uint8 or video.ndim != 4 or video.shape[-1] != 3 or not video.size:
        raise UsageError(
            f"A video array must be uint8 RGB [frames, height, width, 3], not {video.dtype} {list(video.shape)}."
        )
