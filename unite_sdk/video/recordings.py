"""Find the windows of a long recording in which something happens, decoding only part of it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise

import numpy as np

from unite_sdk.video.activity import IDLE_BELOW, level, sustained
from unite_sdk.video.decode import Footage, reading
from unite_sdk.video.identity import Video
from unite_sdk.video.lookout import Lookout
from unite_sdk.video.regions import MAX_REGIONS, Framing, Region
from unite_sdk.video.restless import Restless

_PIECE_WINDOWS = 4
_MAX_SHARE = 0.1
_SATURATION = 4  # times the idle level; faster movement is no better evidence
_STILL = 0.01  # the most that a still window scores where stillness is an action; any movement scores more


@dataclass(frozen=True)
class Windowing:
    """How a model meets untrimmed footage."""

    seconds: float
    """A window's length: that of a typical training clip."""
    steps: int
    long_after: float
    """A video of more seconds than this is a recording, not a clip."""
    idle_below: float
    regions: Framing | None = None
    """Without it, the picture is always seen whole, and no movement is learnt and ignored."""


@dataclass(frozen=True)
class Window:
    video: Video
    activity: float
    """From 0 to 1, and 0 when idle."""

    @property
    def is_moving(self) -> bool:
        return self.activity > _STILL


def find_windows(
    video: Video, windowing: Windowing, seconds: float, free_pixels: float, threads: int = 1
) -> list[Window]:
    """Windows, most active first, from about `seconds` of the recording and at most a tenth of it.

    Decoding `free_pixels` is too cheap to avoid, so a small recording is read whole. Only windows of different regions
    overlap.
    """
    with reading(video):
        return search(Footage(video), windowing, seconds, free_pixels, threads)


def search(footage: Footage, windowing: Windowing, seconds: float, free_pixels: float, threads: int) -> list[Window]:
    """`find_windows`, in footage that is already open."""
    step = windowing.seconds / windowing.steps
    free_share = free_pixels / (len(footage.times) * footage.reader.pixels)
    share = max(free_share, min(seconds / footage.seconds, _MAX_SHARE))
    pieces = [np.arange(start, end, step) for start, end in _pieces(footage, share, windowing.seconds)]
    frames = footage.pick(footage.on_screen(np.concatenate(pieces)), threads)
    first = next(frames)
    lookout = Lookout(first, footage.reader.pixel_aspect, windowing.regions)
    changes: Iterator[np.ndarray] = map(lookout.changes, chain([first], frames))
    if windowing.regions:
        changes = Restless(step).in_hindsight(changes)
    windows = []
    for moments in pieces:
        between = np.array(list(islice(changes, len(moments)))[1:])
        if len(between) >= windowing.steps:
            windows += _cut(footage.video, footage.jumps.on_clock(moments), between, lookout, windowing)
    return sorted(windows, key=lambda window: -window.activity)


def _pieces(footage: Footage, share: float, window: float) -> list[tuple[float, float]]:
    """Start and end times. Each piece starts at a keyframe, and has the most bytes of change in its part."""
    times, last = footage.times, float(footage.times[-1])
    keyframes, sizes = footage.reader.groups()
    starts = [0]
    for frame in (keyframes[(keyframes > footage.first) & (keyframes < footage.stop)] - footage.first).tolist():
        if min(times[frame] - times[starts[-1]], last - times[frame]) >= _PIECE_WINDOWS * window:
            starts.append(frame)
    if share >= 1 or len(starts) == 1:
        return [(float(times[0]), last)]
    edges = [*starts, len(times) - 1]
    busy = np.array([sizes[footage.first + start : footage.first + end].mean() for start, end in pairwise(edges)])
    parts = np.array_split(np.arange(len(starts)), max(round(share * len(starts)), 1))
    chosen = [int(part[busy[part].argmax()]) for part in parts]
    return [(float(times[edges[piece]]), float(times[edges[piece + 1]])) for piece in chosen]


def _cut(
    video: Video, moments: np.ndarray, changes: np.ndarray, lookout: Lookout, windowing: Windowing
) -> list[Window]:
    """`changes[i]` is between `moments[i]` and the next."""
    steps = windowing.steps
    levels = level(changes).astype(float)
    activity = _activity(np.lib.stride_tricks.sliding_window_view(levels, steps), windowing)
    is_moving = levels >= (windowing.idle_below or IDLE_BELOW)
    taken = np.zeros(len(changes), bool)
    windows = []
    for first in np.argsort(-activity, kind="stable").tolist():
        part = slice(first, first + steps)
        if not taken[part].any() and (activity[first] or not is_moving[part].any()):
            taken[part] = True
            span = Video(video.path, round(float(moments[first]), 4), round(float(moments[first + steps]), 4))
            window = Window(span, float(activity[first]))
            if lookout.can_zoom and window.is_moving:
                windows += _by_region(span, lookout.regions(changes[part]), windowing)
            else:
                windows.append(window)
    return windows


def _by_region(span: Video, regions: list[Region], windowing: Windowing) -> list[Window]:
    windows = [Window(replace(span, box=region.box), float(_activity(region.levels, windowing))) for region in regions]
    still = Window(span, float(_activity(np.zeros(windowing.steps), windowing)))
    return [window for window in windows if window.is_moving][:MAX_REGIONS] or [still]


def _activity(levels: np.ndarray, windowing: Windowing) -> np.ndarray:
    """Of windows whose steps lie along the last axis."""
    idle = windowing.idle_below or IDLE_BELOW
    strength = ((levels >= idle) * (1 + np.minimum(levels / (_SATURATION * idle), 1))).mean(axis=-1) / 2
    # With a class that hardly moves, no window is idle. The busy ones still come first.
    still = 0 if windowing.idle_below else _STILL * (1 + np.minimum(levels / idle, 1).mean(axis=-1)) / 2
    return np.where(sustained(levels) >= idle, strength, still)
