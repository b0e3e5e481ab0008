"""Find the windows of a long recording in which something happens, decoding only part of it."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from unite_sdk.video.activity import IDLE_BELOW, ActivityMeter, sustained
from unite_sdk.video.decode import Footage, reading
from unite_sdk.video.identity import Video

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
    """Windows that do not overlap, most active first, from about `seconds` of the recording and at most a tenth of it.

    Decoding `free_pixels` is too cheap to avoid, so a small recording is read whole.
    """
    with reading(video):
        return search(Footage(video), windowing, seconds, free_pixels, threads)


def search(footage: Footage, windowing: Windowing, seconds: float, free_pixels: float, threads: int) -> list[Window]:
    """`find_windows`, in footage that is already open."""
    step = windowing.seconds / windowing.steps
    free_share = free_pixels / (len(footage.times) * footage.reader.pixels)
    share = max(free_share, min(seconds / footage.seconds, _MAX_SHARE))
    pieces = [np.arange(start, end, step) for start, end in _pieces(footage, share, windowing.seconds)]
    meter = ActivityMeter(footage.reader.pixel_aspect)
    changes = map(meter, footage.pick(footage.on_screen(np.concatenate(pieces)), threads))
    windows = []
    for moments in pieces:
        between = np.fromiter(changes, float, len(moments))[1:]
        windows += _cut(footage.video, footage.jumps.on_clock(moments), between, windowing)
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


def _cut(video: Video, moments: np.ndarray, changes: np.ndarray, windowing: Windowing) -> list[Window]:
    """`changes[i]` is between `moments[i]` and the next."""
    steps, idle = windowing.steps, windowing.idle_below or IDLE_BELOW
    if len(changes) < steps:
        return []
    spans = np.lib.stride_tricks.sliding_window_view(changes, steps)
    moving = spans >= idle
    strength = (moving * (1 + np.minimum(spans / (_SATURATION * idle), 1))).mean(axis=1) / 2
    # With a class that hardly moves, no window is idle. The busy ones still come first.
    still = 0 if windowing.idle_below else _STILL * (1 + np.minimum(spans / idle, 1).mean(axis=1)) / 2
    activity = np.where(sustained(spans) >= idle, strength, still)
    taken, windows = np.zeros(len(changes), bool), []
    for first in np.argsort(-activity, kind="stable").tolist():
        if not taken[first : first + steps].any() and (activity[first] or not moving[first].any()):
            taken[first : first + steps] = True
            span = Video(video.path, round(float(moments[first]), 4), round(float(moments[first + steps]), 4))
            windows.append(Window(span, float(activity[first])))
    return windows
