"""Decode chosen frames of a video: upright, in proportion, and evenly spaced in time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from unite_sdk.errors import VideoError
from unite_sdk.video.containers import VideoFile, open_video
from unite_sdk.video.identity import Video, numbered_frames
from unite_sdk.video.pixels import MAX_PIXELS, Pixels, Resizer
from unite_sdk.video.sampling import Indices, even_time_grid

FRAME_FOLDER_RATE = 30
# Some encoders end a stream with packets that hold no picture.
_EMPTY_TAIL_PACKETS = 2
_TIME_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Decoded:
    frames: Pixels
    """`[*positions.shape, height, width, 3]`"""
    seconds: float
    size: tuple[int, int]
    """Width and height on screen, before scaling."""


def decode(video: Video, choose: Callable[[int], Indices], short_side: int) -> Decoded:
    """The frames at the positions that `choose` picks, given the length of the video's even time grid."""
    try:
        reader = FrameFolder(video.path) if video.path.is_dir() else open_video(video.path)
        first, stop = _span(video, reader.times)
        times = reader.times[first:stop]
        grid = first + even_time_grid(times)
        numbers = grid[choose(len(grid))]
        wanted, places = np.unique(numbers, return_inverse=True)
        resize = Resizer(short_side, reader.pixel_aspect)
        frames = np.stack([resize(frame) for frame in _pick(reader, wanted)])
    except FileNotFoundError:
        raise VideoError(video, "no such file") from None
    except PermissionError:
        raise VideoError(video, "permission denied") from None
    except av.FFmpegError as error:
        raise VideoError(video, f"it is damaged, cut short or not a video ({error.strerror})") from None
    except (OSError, ValueError) as error:
        raise VideoError(video, getattr(error, "strerror", None) or str(error)) from None
    seconds = float(times[-1] - times[0]) * len(times) / max(len(times) - 1, 1)
    return Decoded(frames[places.reshape(numbers.shape)], seconds, resize.upright_size)


class FrameFolder:
    """A video stored as numbered pictures."""

    pixel_aspect = Fraction(1)

    def __init__(self, path: Path) -> None:
        self._files = numbered_frames(path)
        if not self._files:
            raise ValueError("the folder holds no numbered frames")
        self.times = np.arange(len(self._files)) / FRAME_FOLDER_RATE

    def frames(self, numbers: Indices) -> Iterator[tuple[int, av.VideoFrame]]:
        for number in numbers.tolist():
            with self._files[number].open("rb") as file, av.open(file, "r", format="image2pipe") as picture:
                picture.streams.video[0].codec_context.options = {"max_pixels": str(MAX_PIXELS)}
                frame = next(picture.decode(video=0), None)
            if frame is None:
                raise ValueError(f"{self._files[number].name} is not a picture")
            yield number, frame


def _span(video: Video, times: np.ndarray) -> tuple[int, int]:
    """The frames from `video.start` up to `video.end`."""
    edges = np.array([video.start or 0, video.end or np.inf]) - _TIME_TOLERANCE
    first, stop = np.searchsorted(times, edges).tolist()
    # Annotators round the last clip's end up, so a second's overshoot is not a missing piece.
    if first == stop or (video.end or 0) > times[-1] + 1:
        raise ValueError(f"the recording, whose last frame is at {times[-1]:.2f} s, does not cover these times")
    return first, stop


def _pick(reader: VideoFile | FrameFolder, wanted: Indices) -> Iterator[av.VideoFrame]:
    """One frame for each of the sorted `wanted` numbers."""
    pending, number, frame = wanted.tolist()[::-1], -1, None
    for number, frame in reader.frames(wanted):
        while pending and pending[-1] <= number:
            if number - pending.pop() > _EMPTY_TAIL_PACKETS:
                raise ValueError(f"it is damaged: frames before {reader.times[number - 1]:.2f} s do not decode")
            yield frame
        if not pending:
            return
    if frame is None or pending[0] - number > _EMPTY_TAIL_PACKETS:
        raise ValueError(f"it is damaged or cut short: {number + 1} of {len(reader.times)} frames decode")
    yield from [frame] * len(pending)
