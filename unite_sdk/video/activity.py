"""Tell real movement from sensor noise and flicker."""

from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from av import VideoFrame

from unite_sdk.video import captions
from unite_sdk.video.areas import EVERYTHING, Coverage
from unite_sdk.video.cells import Patch, length, patches, runs
from unite_sdk.video.pixels import Pixels, Resizer, frame_of, resize_arrays, upright_size

IDLE_BELOW = 4.5
MIN_MOVING_STEPS = 2  # in a row; one alone is a cut, a light switch or a keyframe's pulse
FINE_SIDE = 224
"""The short side at which small actors are looked for."""
CELL = 4
_COARSE_SIDE = 64
_MOVING_CELLS = 3
_CAPTION_CELLS = 3  # the most rows of coarse cells that a line of text touches
_CAPTION_SHARE = 0.15  # the same, of the fine rows
_CAPTIONS = 8  # the most patches that are checked for text in a step
_CODEC_NOISE = 0.02  # of the contrast: edges shimmer as a codec refines them
_LEAST_NOISE = 0.3  # grey levels in a cell
_MOST_SHAKE = 0.35  # fine cells
_SHAKE_MARGIN = 3  # edges that lie across the shake change more than the median one
_QUIET_SIDE = 840  # in a smaller picture, a fine cell has too few pixels to average as much noise away


class _Grain(NamedTuple):
    """The most change that is put down to the camera. Beyond it, the whole scene is moving."""

    noise: float
    """Grey levels in a cell."""
    shake: float
    """In cells."""


_COARSE_GRAIN = _Grain(noise=1.5, shake=0)


class ActivityMeter:
    """Gives each cell's change since the frame before, in units of the picture's own noise: `[rows, columns]`.

    The cells fill `coverage.bounds`. Coarse ones say whether anything moves, and fine ones say where.
    """

    def __init__(
        self, first: VideoFrame, pixel_aspect: Fraction, is_fine: bool = False, coverage: Coverage = EVERYTHING
    ) -> None:
        short_side = min(upright_size(first, Fraction(1), coverage.bounds))
        # A cell of only a few pixels would not average the codec's own changes away.
        self._side = FINE_SIDE if is_fine else min(_COARSE_SIDE, max(short_side // 2, 16))
        self._resize = Resizer(self._side, pixel_aspect, box=coverage.bounds)
        self._resize_for_text = Resizer(min(captions.SIDE, short_side), pixel_aspect, box=coverage.bounds)
        self._grain = _fine_grain(short_side) if is_fine else _COARSE_GRAIN
        self._find_text = _short_patches if is_fine else _short_bands
        self._coverage = coverage
        self._previous: _Picture | None = None

    def __call__(self, frame: VideoFrame, scaled: Pixels | None = None) -> np.ndarray:
        """`scaled` is the frame as the caller already has it, which saves scaling it again if the size is right."""
        if scaled is None or min(scaled.shape[:2]) != self._side:
            scaled = self._resize(frame)
        before = self._previous
        after = self._previous = _Picture(frame, scaled, self._resize_for_text)
        if before is None:
            return np.zeros(after.cells.shape[:2], np.float32)
        hidden = self._coverage.hidden(*scaled.shape[:2])
        is_seen = None if hidden is None else cell_means(hidden[..., None])[..., 0] == 0
        changes = _changes(before.cells, after.cells, self._grain, is_seen)
        for patch in self._find_text(changes >= IDLE_BELOW):
            if _is_text(patch, before, after):
                changes[patch] = 0
        return changes


class _Picture:
    def __init__(self, frame: VideoFrame, scaled: Pixels, resize_for_text: Resizer) -> None:
        self._frame = frame
        self._resize_for_text = resize_for_text
        self.cells = cell_means(scaled)
        self.short_side = min(scaled.shape[:2])

    @cached_property
    def legible(self) -> np.ndarray:
        """The brightest channel, so that text of any colour stands out."""
        red, green, blue = np.moveaxis(self._resize_for_text(self._frame), -1, 0)
        return np.maximum(np.maximum(red, green), blue).astype(np.int16)


def level(changes: np.ndarray) -> np.ndarray:
    """The change that a few cells reach, over the last two axes."""
    cells = changes.reshape(*changes.shape[:-2], -1)
    rank = max(cells.shape[-1] - _MOVING_CELLS, 0)
    return np.partition(cells, rank, axis=-1)[..., rank]


def clip_activity(frames: Pixels) -> float:
    meter = ActivityMeter(frame_of(frames[0]), Fraction(1))
    return float(sustained(np.array([level(meter(frame_of(frame))) for frame in frames])))


def sustained(levels: np.ndarray) -> np.ndarray:
    """The highest level that enough steps in a row reach, along the last axis."""
    spans = np.lib.stride_tricks.sliding_window_view(levels, min(MIN_MOVING_STEPS, levels.shape[-1]), axis=-1)
    return spans.min(axis=-1).max(axis=-1)


def fine_changes(pictures: Pixels, short_side: int) -> np.ndarray:
    """A quick look, which takes text for movement: `[steps, rows, columns]`. `short_side` is that before scaling."""
    if min(pictures.shape[1:3]) != FINE_SIDE:
        pictures = resize_arrays(pictures, FINE_SIDE)
    return np.array([_changes(*pair, _fine_grain(short_side)) for pair in pairwise(map(cell_means, pictures))])


def cell_means(picture: np.ndarray) -> np.ndarray:
    """`[rows, columns, channels]`. Adding slices is many times quicker than a mean over two short axes."""
    height, width = (side // CELL * CELL for side in picture.shape[:2])
    bands = picture[:height, :width].reshape(-1, CELL, width, picture.shape[2]).sum(axis=1, dtype=np.uint16)
    return np.add.reduce([bands[:, first::CELL] for first in range(CELL)], dtype=np.float32) / CELL**2


def _fine_grain(short_side: int) -> _Grain:
    return _Grain(_COARSE_GRAIN.noise * min(max(_QUIET_SIDE / short_side, 1), 2.5), _MOST_SHAKE)


def _changes(before: np.ndarray, after: np.ndarray, most: _Grain, is_seen: np.ndarray | None = None) -> np.ndarray:
    """`[rows, columns]`. Cells that are not seen have no change, and no say in the others'."""
    if is_seen is not None and not is_seen.any():
        return np.zeros(is_seen.shape, np.float32)
    seen = np.s_[:] if is_seen is None else np.s_[None, is_seen]
    before, after = before - before[seen].mean(axis=(0, 1)), after - after[seen].mean(axis=(0, 1))
    contrast = after[seen].std()
    gain = np.clip((contrast + 1) / (before[seen].std() + 1), 0.7, 1.4)  # flicker and automatic exposure
    moved = np.abs(after - gain * before).mean(axis=-1)
    if is_seen is not None:
        moved *= is_seen
    typical = np.sort(moved[seen], axis=None)[moved[seen].size // 2]
    if most.shake:
        moved = _without_shake(moved, np.minimum(_slopes(before), _slopes(after)), most.shake)
    return moved / np.clip(max(1.5 * typical, _CODEC_NOISE * contrast), _LEAST_NOISE, most.noise)


def _without_shake(moved: np.ndarray, slopes: np.ndarray, most: float) -> np.ndarray:
    """A camera that trembles changes every edge in proportion to its slope. The steepest edges show by how much."""
    steepest = np.argpartition(slopes, -slopes.size // 50, axis=None)[-slopes.size // 50 :]
    shake = np.median(moved.flat[steepest] / (slopes.flat[steepest] + 1))
    return np.maximum(moved - min(_SHAKE_MARGIN * shake, most) * slopes, 0)


def _slopes(cells: np.ndarray) -> np.ndarray:
    """Each cell's largest difference from a neighbour."""
    green = np.pad(cells[..., 1], 1, "edge")
    neighbours = green[:-2, 1:-1], green[2:, 1:-1], green[1:-1, :-2], green[1:-1, 2:]
    return np.abs(np.array(neighbours) - cells[..., 1]).max(axis=0)


def _short_bands(is_moving: np.ndarray) -> list[Patch]:
    """Where text may have changed, among coarse cells. The closer look is taken only if nothing taller moves."""
    bands = runs(is_moving.any(axis=1), gap=0)
    if is_moving.sum() < _MOVING_CELLS or any(length(band) > _CAPTION_CELLS for band in bands):
        return []
    return [(rows, columns) for rows in bands for columns in runs(is_moving[rows].any(axis=0), gap=1)]


def _short_patches(is_moving: np.ndarray) -> list[Patch]:
    """Where text may have changed, among fine cells."""
    short = [patch for patch in patches(is_moving) if 1 < length(patch[0]) <= _CAPTION_SHARE * len(is_moving)]
    return sorted(short, key=lambda patch: -is_moving[patch].sum())[:_CAPTIONS]


def _is_text(patch: Patch, before: _Picture, after: _Picture) -> bool:
    cell = CELL * min(after.legible.shape) / after.short_side
    # Half a cell more, since a glyph's end may be in a cell that it hardly changes.
    part = [slice(max(int((run.start - 0.5) * cell), 0), int((run.stop + 0.5) * cell)) for run in patch]
    return captions.is_caption(before.legible, after.legible, *part)
