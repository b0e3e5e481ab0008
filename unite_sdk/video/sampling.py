"""Which frames and which crops make a video's views."""

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]


def clip_positions(count: int, frames: int, clips: int) -> Indices:
    """The paper's test-time frames of a `count`-frame video: `[clips, frames]`.

    Each clip takes one frame from each of `frames` equal segments, at its own offset.
    """
    segment = (count - 1) / frames
    starts = np.round(np.arange(frames) * segment)
    offsets = np.floor(np.arange(1, clips + 1) * segment / (clips + 1))
    return np.minimum(starts + offsets[:, None], count - 1).astype(np.int64)


def random_positions(count: int, frames: int, rng: np.random.Generator) -> Indices:
    """For training: a random position in each of `frames` equal segments."""
    return ((np.arange(frames) + rng.random(frames)) * count / frames).astype(np.int64)


def even_positions(count: int, limit: int) -> Indices:
    """At most `limit` evenly spaced positions, both ends included."""
    return np.linspace(0, count - 1, min(count, limit)).round().astype(np.int64)


def crop_offsets(length: int, size: int, crops: int) -> list[int]:
    """Where crops start along the long side: both ends and evenly between, or the centre for one."""
    slack = length - size
    return [slack // 2] if crops == 1 else [slack * crop // (crops - 1) for crop in range(crops)]


def even_time_grid(times: NDArray[np.float64]) -> Indices:
    """The frame on screen at each of `len(times)` evenly spaced moments. At a constant rate, 0, 1, 2..."""
    if len(times) < 3:
        return np.arange(len(times))
    moments, step = np.linspace(times[0], times[-1], len(times), retstep=True)
    jitter = min(step, np.median(np.diff(times))) / 2  # containers round their timestamps
    return np.searchsorted(times, moments + jitter, side="right") - 1
