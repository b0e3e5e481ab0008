"""Cut a video into the views that a model averages. Every evaluation goes through here."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from unite_sdk.errors import UsageError
from unite_sdk.video.activity import FINE_SIDE
from unite_sdk.video.areas import Box
from unite_sdk.video.decode import Footage, reading
from unite_sdk.video.identity import Video
from unite_sdk.video.lookout import clip_boxes, may_need_zoom
from unite_sdk.video.pixels import Pixels, frame_of, resize_arrays
from unite_sdk.video.recordings import Window, Windowing, search
from unite_sdk.video.regions import Framing
from unite_sdk.video.sampling import Indices, clip_positions, crop_offsets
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

    @property
    def middle_clip(self) -> int:
        return (self.clips - 1) // 2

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
    others: Sequence["Views"] = ()
    """Those of the video's other regions. Like `box`, they are known once a view has been cut."""

    def __init__(self, clips: Sequence[Pixels] | Pixels, sampling: Sampling, box: Box | None = None) -> None:
        self._clips, self.sampling = dict(enumerate(clips)), sampling
        self.box = box

    def originals(self, views: Sequence[View]) -> list[View]:
        """For each view, the first that has the same pixels: a short video repeats clips, and a square one crops."""
        self._require({clip for clip, _ in views})
        firsts: dict[int, int] = {}
        for number, clip in self._clips.items():
            firsts[number] = next((first for first in firsts if _same(self._clips[first], clip)), number)
        offsets = {clip: self._offsets(clip) for clip in firsts}
        return [(firsts[clip], offsets[clip].index(offsets[clip][crop])) for clip, crop in views]

    def cut(self, views: Sequence[View]) -> Pixels:
        """`[views, frames, size, size, channels]`"""
        self._require({clip for clip, _ in views})
        size = self.sampling.size
        parts = [(self._clips[clip], self._offsets(clip)[crop]) for clip, crop in views]
        return np.stack(
            [clip[:, :, at : at + size] if clip.shape[2] > size else clip[:, at : at + size] for clip, at in parts]
        )

    def whole(self) -> Pixels:
        """The graph's input. A square video's crops are all the same, so it gets one: the mean does not change."""
        grid = self.sampling.grid()
        self._require({clip for clip, _ in grid})
        is_square = not any(any(self._offsets(clip)) for clip in self._clips)
        return self.cut(grid[:: self.sampling.crops] if is_square else grid)

    def _require(self, clips: set[int]) -> None:
        """All of them are here already."""

    def _offsets(self, clip: int) -> list[int]:
        long_side = max(self._clips[clip].shape[1:3])
        return crop_offsets(long_side, self.sampling.size, self.sampling.crops)


class FileViews(Views):
    """Decodes the first clip that is asked for alone, since it often settles the answer, and then all the rest.

    With `windowing`, the clips of a long recording are its most active windows, and small actors get crops.
    """

    def __init__(self, video: Video, sampling: Sampling, windowing: Windowing | None = None, threads: int = 1) -> None:
        super().__init__([], sampling)
        self._video, self._windowing, self._threads = video, windowing, threads
        self._windows: list[Video] = []
        self.box = video.box

    def _require(self, clips: set[int]) -> None:
        if clips <= self._clips.keys():
            return
        wanted = sorted(set(range(self.sampling.clips)) - self._clips.keys() if self._clips else clips)
        windowing = None if self._clips or self.box else self._windowing  # where to look is settled once
        found = isolated(_decode_clips, self._video, self.sampling, wanted, windowing, self._windows, self._threads)
        self._clips |= zip(wanted, found.clips, strict=True)
        self.warning = self.warning or found.warning
        if found.windows:
            self._windows = [window.video for window in found.windows]
            self.is_recording = True
            self.is_idle = not found.windows[0].activity
            self.box = self._windows[0].box
        elif found.boxes:
            self._video, *others = (replace(self._video, box=box) for box in found.boxes)
            self.box = self._video.box
            self.others = [FileViews(other, self.sampling, threads=self._threads) for other in others]


def open_views(
    video: Video | Pixels, sampling: Sampling, windowing: Windowing | None = None, threads: int = 1
) -> Views:
    """From a video, or from an RGB array of its frames."""
    if isinstance(video, Video):
        return FileViews(video, sampling, windowing, threads)
    check_array(video)
    positions = clip_positions(len(video), sampling.frames, sampling.clips)
    wanted, places = np.unique(positions, return_inverse=True)

    def clips_of(box: Box | None) -> Pixels:
        frames = resize_arrays((video[position] for position in wanted), sampling.size, box)
        return frames[places.reshape(positions.shape)]

    clips = clips_of(None)
    framing = windowing.regions if windowing else None
    if may_need_zoom(clips[sampling.middle_clip], (video.shape[2], video.shape[1]), framing):
        frames = [frame_of(video[position]) for position in positions[sampling.middle_clip]]
        if boxes := clip_boxes(frames, Fraction(1), framing):
            views, *others = (Views(clips_of(box), sampling, box) for box in boxes)
            views.others = others
            return views
    return Views(clips, sampling)


def boxes_in(video: Video, frames: int, framing: Framing) -> list[Box]:
    """The crops that a clip's views would have, busiest first."""
    sampling = Sampling(frames, FINE_SIDE)
    with reading(video):
        footage = Footage(video)
        numbers = _numbers(footage, sampling)[sampling.middle_clip]
        return clip_boxes(list(footage.pick(numbers)), footage.reader.pixel_aspect, framing)


def check_array(video: np.ndarray) -> None:
    if video.dtype != np.uint8 or video.ndim != 4 or video.shape[-1] != 3 or not video.size:
        raise UsageError(
            f"A video array must be uint8 RGB [frames, height, width, 3], not {video.dtype} {list(video.shape)}."
        )


class _Found(NamedTuple):
    clips: Sequence[Pixels]
    warning: str | None
    windows: Sequence[Window] = ()
    boxes: Sequence[Box] = ()


def _decode_clips(
    video: Video, sampling: Sampling, clips: list[int], windowing: Windowing | None, spans: list[Video], threads: int
) -> _Found:
    """With `windowing`, this call chooses windows or boxes. `spans` are the windows that an earlier call chose."""
    with reading(video):
        footage = Footage(video)
        windows = []
        if windowing and footage.seconds > windowing.long_after:
            found = search(footage, windowing, _SCANNED_WINDOWS * windowing.seconds, _FREE_PIXELS, threads)
            windows = ([window for window in found if window.is_moving] or found)[: sampling.clips]
            spans = [window.video for window in windows]
        if not spans:
            return _decode_regions(footage, sampling, clips, windowing.regions if windowing else None, threads)
        chosen = [spans[clip % len(spans)] for clip in clips]
        decoded: dict[Video, Pixels] = {}
        for box in dict.fromkeys(span.box for span in chosen):
            mine = [span for span in chosen if span.box == box]
            numbers = np.concatenate([_numbers(Footage(span), replace(sampling, clips=1)) for span in mine])
            frames = Footage(replace(video, box=box)).decode(numbers, sampling.size, threads).frames
            decoded |= zip(mine, frames, strict=True)
        return _Found([decoded[span] for span in chosen], footage.warning, windows)


def _decode_regions(
    footage: Footage, sampling: Sampling, clips: list[int], framing: Framing | None, threads: int
) -> _Found:
    """The middle clip decides. It is the first to be asked for, so a tight clip is decoded only once."""
    numbers = _numbers(footage, sampling)
    middle = numbers[sampling.middle_clip].tolist()
    kept: dict[int, Any] = dict.fromkeys(middle if framing else [])
    whole = footage.decode(numbers[[*clips, sampling.middle_clip] if framing else clips], sampling.size, threads, kept)
    boxes = []
    if may_need_zoom(whole.frames[-1], whole.size, framing):
        boxes = clip_boxes([kept[number] for number in middle], footage.reader.pixel_aspect, framing)
    if not boxes:
        return _Found(list(whole.frames[: len(clips)]), whole.warning)
    cropped = Footage(replace(footage.video, box=boxes[0])).decode(numbers[clips], sampling.size, threads)
    return _Found(list(cropped.frames), cropped.warning, boxes=boxes)


def _numbers(footage: Footage, sampling: Sampling) -> Indices:
    """`[clips, frames]`"""
    grid = footage.grid()
    return grid[clip_positions(len(grid), sampling.frames, sampling.clips)]


def _same(first: Pixels, second: Pixels) -> bool:
    return np.array_equal(first[:, ::16], second[:, ::16]) and np.array_equal(first, second)
