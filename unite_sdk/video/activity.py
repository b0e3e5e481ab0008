"""Tell real movement from sensor noise and flicker."""

from fractions import Fraction
from functools import cached_property

import numpy as np
from av import VideoFrame
from numpy.typing import ArrayLike

from unite_sdk.video import captions
from unite_sdk.video.pixels import Pixels, Resizer

IDLE_BELOW = 4.5
MIN_MOVING_STEPS = 2  # in a row; one alone is a cut, a light switch or a keyframe's pulse
_SIDE, _CELL = 64, 4
_MOVING_CELLS = 3
_CAPTION_CELLS = 3  # the most rows of cells that a line of text touches
_CODEC_NOISE = 0.02  # of the contrast: edges shimmer as a codec refines them
_NOISE_RANGE = 0.3, 1.5  # grey levels in a cell; above that it is the whole scene moving


class ActivityMeter:
    """Gives each frame's change since the one before, in units of the picture's own noise."""

    def __init__(self, pixel_aspect: Fraction = Fraction(1)) -> None:
        self._aspect = pixel_aspect
        self._resize: Resizer | None = None
        self._previous: _Picture | None = None

    def __call__(self, frame: VideoFrame) -> float:
        if not self._resize:
            short_side = min(frame.width, frame.height)
            # A cell of only a few pixels would not average the codec's own changes away.
            self._resize = Resizer(min(_SIDE, max(short_side // 2, 16)), self._aspect)
            self._resize_finely = Resizer(min(captions.SIDE, short_side), self._aspect)
        before, after = self._previous, _Picture(frame, self._resize, self._resize_finely)
        self._previous = after
        if before is None:
            return 0.0
        changes = _changes(before.cells, after.cells)
        _ignore_captions(changes, before, after)
        return float(np.sort(changes, axis=None)[-_MOVING_CELLS])


class _Picture:
    def __init__(self, frame: VideoFrame, resize: Resizer, resize_finely: Resizer) -> None:
        self._frame, self._resize_finely = frame, resize_finely
        picture = resize(frame)
        rows, columns = picture.shape[0] // _CELL, picture.shape[1] // _CELL
        blocks = picture[: rows * _CELL, : columns * _CELL].reshape(rows, _CELL, columns, _CELL, 3)
        self.cells = blocks.mean(axis=(1, 3), dtype=np.float32)
        self.short_side = min(picture.shape[:2])

    @cached_property
    def fine(self) -> np.ndarray:
        """The brightest channel, so that text of any colour stands out."""
        red, green, blue = np.moveaxis(self._resize_finely(self._frame), -1, 0)
        return np.maximum(np.maximum(red, green), blue).astype(np.int16)


def clip_activity(frames: Pixels) -> float:
    meter = ActivityMeter()
    changes = [meter(VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")) for frame in frames]
    return float(sustained(np.array(changes)))


def sustained(changes: np.ndarray) -> np.ndarray:
    """The highest level that enough steps in a row reach, along the last axis."""
    runs = np.lib.stride_tricks.sliding_window_view(changes, min(MIN_MOVING_STEPS, changes.shape[-1]), axis=-1)
    return runs.min(axis=-1).max(axis=-1)


def _changes(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """`[rows, columns]`"""
    before, after = before - before.mean(axis=(0, 1)), after - after.mean(axis=(0, 1))
    gain = np.clip((after.std() + 1) / (before.std() + 1), 0.7, 1.4)  # flicker and automatic exposure
    moved = np.abs(after - gain * before).mean(axis=-1)
    typical = np.sort(moved, axis=None)[moved.size // 2]
    return moved / np.clip(max(1.5 * typical, _CODEC_NOISE * after.std()), *_NOISE_RANGE)


def _ignore_captions(changes: np.ndarray, before: _Picture, after: _Picture) -> None:
    """Clears the cells in which only text changed. The closer look is taken only if nothing taller moves."""
    is_moving = changes >= IDLE_BELOW
    if is_moving.sum() < _MOVING_CELLS:
        return
    bands = _runs(is_moving.any(axis=1), gap=0)
    if any(band.stop - band.start > _CAPTION_CELLS for band in bands):
        return
    cell = _CELL * min(after.fine.shape) / after.short_side
    for rows in bands:
        for columns in _runs(is_moving[rows].any(axis=0), gap=1):
            # Half a cell more, since a glyph's end may be in a cell that it hardly changes.
            part = [
                slice(max(int((run.start - 0.5) * cell), 0), int((run.stop + 0.5) * cell)) for run in (rows, columns)
            ]
            if captions.is_caption(before.fine, after.fine, *part):
                changes[rows, columns] = 0


def _runs(flags: ArrayLike, gap: int) -> list[slice]:
    """The runs of set flags, joined across up to `gap` unset ones."""
    places = np.flatnonzero(flags)
    return [slice(run[0], run[-1] + 1) for run in np.split(places, np.flatnonzero(np.diff(places) > gap + 1) + 1)]
