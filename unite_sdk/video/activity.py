"""Tell real movement from sensor noise and flicker."""

from fractions import Fraction

import numpy as np
from av import VideoFrame

from unite_sdk.video.pixels import Pixels, Resizer

IDLE_BELOW = 4.5
MIN_MOVING_STEPS = 2  # in a row; one alone is a cut, a light switch or a keyframe's pulse
_SIDE, _CELL = 64, 4
_MOVING_CELLS = 3
_CODEC_NOISE = 0.02  # of the contrast: edges shimmer as a codec refines them
_NOISE_RANGE = 0.3, 1.5  # grey levels in a cell; above that it is the whole scene moving


class ActivityMeter:
    """Gives each frame's change since the one before, in units of the picture's own noise."""

    def __init__(self, pixel_aspect: Fraction = Fraction(1)) -> None:
        self._aspect = pixel_aspect
        self._resize: Resizer | None = None
        self._previous: np.ndarray | None = None

    def __call__(self, frame: VideoFrame) -> float:
        # A cell of only a few pixels would not average the codec's own changes away.
        self._resize = self._resize or Resizer(min(_SIDE, max(min(frame.width, frame.height) // 2, 16)), self._aspect)
        picture = self._resize(frame)
        rows, columns = picture.shape[0] // _CELL, picture.shape[1] // _CELL
        blocks = picture[: rows * _CELL, : columns * _CELL].reshape(rows, _CELL, columns, _CELL, 3)
        cells = blocks.mean(axis=(1, 3), dtype=np.float32).reshape(-1, 3)
        before, self._previous = self._previous, cells
        return 0.0 if before is None else _change(before, cells)


def clip_activity(frames: Pixels) -> float:
    meter = ActivityMeter()
    changes = [meter(VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")) for frame in frames]
    return float(sustained(np.array(changes)))


def sustained(changes: np.ndarray) -> np.ndarray:
    """The highest level that enough steps in a row reach, along the last axis."""
    runs = np.lib.stride_tricks.sliding_window_view(changes, min(MIN_MOVING_STEPS, changes.shape[-1]), axis=-1)
    return runs.min(axis=-1).max(axis=-1)


def _change(before: np.ndarray, after: np.ndarray) -> float:
    before, after = before - before.mean(axis=0), after - after.mean(axis=0)
    gain = np.clip((after.std() + 1) / (before.std() + 1), 0.7, 1.4)  # flicker and automatic exposure
    moved = np.sort(np.abs(after - gain * before).mean(axis=1))
    noise = np.clip(max(1.5 * moved[len(moved) // 2], _CODEC_NOISE * after.std()), *_NOISE_RANGE)
    return float(moved[-_MOVING_CELLS] / noise)
