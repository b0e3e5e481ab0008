"""Cut a video into the views that a model averages. Every evaluation goes through here."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from unite_sdk.errors import UsageError
from unite_sdk.video.decode import Decoded, Footage, reading
from unite_sdk.video.identity import Video
from unite_sdk.video.pixels import Pixels, resize_arrays
from unite_sdk.video.recordings import Window, Windowing, search
from unite_sdk.video.sampling import clip_positions, crop_offsets
from unite_sdk.video.workers import isolated

View = tuple[int, int]
"""A clip's number and a crop's."""

_SCANNED_WINDOWS = 24
_FREE_PIXELS = 3e8  # two minutes of 240p, or five seconds of 1080p


@dataclass(frozen=True)
class Sampling:
    frames: int
    size: int
    clips: int = 4
    crops: int = 3

    def grid(self) -> list[View]:
        return list(product(range(self.clips), range(self.crops)))


@cache
def diverse_order(sampling: Sampling) -> list[View]:
    """The most central view first, then each time one whose clip and crop have been used least."""
    middle_clip, middle_crop = (sampling.clips - 1) / 2, (sampling.crops - 1) / 2
    left = sorted(sampling.grid(), key=lambda view: (abs(view[1] - middle_crop), abs(view[0] - middle_clip)))
    order = [left.pop(0)]
    while left:
        clips, crops = (Counter(column) for column in zip(*order, strict=True))
        order.append(min(left, key=lambda view: (clips[view[0]] + crops[view[1]], -abs(view[0] - order[-1][0]))))
        left.remove(order[-1])
    return order


class Views:
    """One video's views. Clips `[frames, height, width, channels]` are already scaled to the model's short side."""

    is_recording = False
    is_idle = False
    warning: str | None = None

    def __init__(self, clips: Sequence[Pixels] | Pixels, sampling: Sampling) -> None:
        self._clips, self.sampling = dict(enumerate(clips)), sampling

    def originals(self, views: Sequence[View]) -> list[View]:
        """For each view, the first that has the same pixels: a short video repeats clips, and a square one crops."""
        self._require({clip for clip, _ in views})
        firsts: dict[int, int] = {}
        for number, clip in self._clips.items():
            firsts[number] = next((first for first in firsts if _same(self._clips[first], clip)), number)
        offsets = self._offsets()
        return [(firsts[clip], offsets.index(offsets[crop])) for clip, crop in views]

    def cut(self, views: Sequence[View]) -> Pixels:
        """`[views, frames, size, size, channels]`"""
        self._require({clip for clip, _ in views})
        offsets, size = self._offsets(), self.sampling.size
        parts = [(self._clips[clip], slice(offsets[crop], offsets[crop] + size)) for clip, crop in views]
        return np.stack([clip[:, :, part] if clip.shape[2] > size else clip[:, part] for clip, part in parts])

    def whole(self) -> Pixels:
        """The graph's input. A square video's crops are all the same, so it gets one: the mean does not change."""
        grid = self.sampling.grid()
        self._require({clip for clip, _ in grid})
        return self.cut(grid if any(self._offsets()) else grid[:: self.sampling.crops])

    def _require(self, clips: set[int]) -> None:
        """All of them are here already."""

    def _offsets(self) -> list[int]:
        long_side = max(next(iter(self._clips.values())).shape[1:3])
        return crop_offsets(long_side, self.sampling.size, self.sampling.crops)


class FileViews(Views):
    """Decodes the first clip that is asked for alone, since it often settles the answer, and then all the rest.

    With `windowing`, the clips of a long recording are its most active windows.
    """

    def __init__(self, video: Video, sampling: Sampling, windowing: Windowing | None = None, threads: int = 1) -> None:
        super().__init__([], sampling)
        self._video, self._windowing, self._threads = video, windowing, threads
        self._windows: list[Video] = []

    def _require(self, clips: set[int]) -> None:
        if clips <= self._clips.keys():
            return
        wanted = sorted(set(range(self.sampling.clips)) - self._clips.keys() if self._clips else clips)
        arguments = self._video, self.sampling, wanted, self._windowing, self._windows, self._threads
        decoded, windows = isolated(_decode_clips, *arguments)
        self._clips |= zip(wanted, decoded.frames, strict=True)
        self.warning = self.warning or decoded.warning
        if windows:
            self._windows = [window.video for window in windows]
            self.is_recording, self.is_idle = True, not windows[0].activity


def open_views(
    video: Video | Pixels, sampling: Sampling, windowing: Windowing | None = None, threads: int = 1
) -> Views:
    """From a video, or from an RGB array of its frames."""
    if isinstance(video, Video):
        return FileViews(video, sampling, windowing, threads)
    check_array(video)
    positions = clip_positions(len(video), sampling.frames, sampling.clips)
    wanted, places = np.unique(positions, return_inverse=True)
    frames = resize_arrays((video[position] for position in wanted), sampling.size)
    return Views(frames[places.reshape(positions.shape)], sampling)


def check_array(video: np.ndarray) -> None:
    if video.dtype != np.uint8 or video.ndim != 4 or video.shape[-1] != 3 or not video.size:
        raise UsageError(
            f"A video array must be uint8 RGB [frames, height, width, 3], not {video.dtype} {list(video.shape)}."
        )


def _decode_clips(
    video: Video, sampling: Sampling, clips: list[int], windowing: Windowing | None, spans: list[Video], threads: int
) -> tuple[Decoded, list[Window]]:
    """The clips, and the windows if this call chose them. `spans` are those that an earlier call chose."""
    with reading(video):
        footage, windows = Footage(video), []
        if windowing and not spans and footage.seconds > windowing.long_after:
            found = search(footage, windowing, _SCANNED_WINDOWS * windowing.seconds, _FREE_PIXELS, threads)
            windows = ([window for window in found if window.is_moving] or found)[: sampling.clips]
            spans = [window.video for window in windows]
        if spans:
            grids = [Footage(spans[clip % len(spans)]).grid() for clip in clips]
            numbers = np.stack([grid[clip_positions(len(grid), sampling.frames, 1)[0]] for grid in grids])
        else:
            grid = footage.grid()
            numbers = grid[clip_positions(len(grid), sampling.frames, sampling.clips)[clips]]
        return footage.decode(numbers, sampling.size, threads), windows


def _same(first: Pixels, second: Pixels) -> bool:
    return np.array_equal(first[:, ::16], second[:, ::16]) and np.array_equal(first, second)
