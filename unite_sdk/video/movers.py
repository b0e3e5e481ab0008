"""Group the cells that changed into movers: people or things that are near enough to be part of one action."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unite_sdk.video.activity import CELL, FINE_SIDE, IDLE_BELOW, level
from unite_sdk.video.cells import Patch, length, patches

_CAMERA_MOVES = 0.2  # of the cells
_FAINT = 0.12  # of the strongest change: shadows, grass and a codec's shimmer
_STRAY = 0.01  # of a region's movement, which may lie beyond each of its sides
_LEAST_ROWS = 3
_MOST_PATCHES = 48
_REACH = 0.3, 0.4  # down and across, in heights: patches that are this near belong together
_GROUP = 2  # in heights: so do those that span no more, such as two people who meet, or the two edges of a plain coat
_TOUCHING = 70  # pixels: and those that would be in each other's smallest crop, as the limbs of one who fidgets are
_TOUCHING_CELLS = 2, 9  # the least and the most that this comes to
_STRIDE = 3  # in heights: the furthest that a runner gets in a step


class Mover(NamedTuple):
    patch: Patch
    weight: float


def find_movers(changes: np.ndarray, short_side: int) -> list[Mover]:
    """In the fine changes `[steps, rows, columns]` of a picture whose `short_side` is so many pixels, busiest first.

    Each covers all the places that it was in. A moving camera is one mover, which fills the picture.
    """
    shares = (changes >= IDLE_BELOW).mean(axis=(1, 2))
    if np.sort(shares)[(len(shares) - 1) // 2] > _CAMERA_MOVES:
        return [Mover((slice(0, changes.shape[1]), slice(0, changes.shape[2])), float(changes.sum()))]
    is_moving = changes >= max(IDLE_BELOW, _FAINT * level(changes).max())
    weights = (changes * is_moving).sum(axis=0)
    found = [patch for patch in patches(weights > 0) if is_moving[(..., *patch)].sum() > 2]
    if not found:
        return []
    found = sorted(found, key=lambda patch: -weights[patch].sum())[:_MOST_PATCHES]
    touching = np.clip(_TOUCHING * FINE_SIDE / CELL / short_side, *_TOUCHING_CELLS)
    found = _joined(found, _trails(found, is_moving))
    while len(fewer := _joined(found, _are_near(found, *_REACH, touching))) < len(found):
        found = fewer
    movers = [Mover(_trimmed(patch, weights), float(weights[patch].sum())) for patch in found]
    return sorted((mover for mover in movers if length(mover.patch[0]) >= _LEAST_ROWS), key=lambda each: -each.weight)


def _are_near(found: Sequence[Patch], down: float, across: float, cells: float = 0) -> np.ndarray:
    """For each pair, whether the gaps between them are within so many of the taller one's heights, or `cells`."""
    top, bottom, left, right = np.array([_edges(patch) for patch in found]).T
    height = np.maximum.outer(bottom - top, bottom - top)
    gap_down = np.maximum.outer(top, top) - np.minimum.outer(bottom, bottom)
    gap_across = np.maximum.outer(left, left) - np.minimum.outer(right, right)
    span = np.maximum.outer(right, right) - np.minimum.outer(left, left)
    is_beside = (gap_across <= np.maximum(across * height, cells)) | (span <= _GROUP * height)
    return is_beside & (gap_down <= np.maximum(down * height, cells))


def _trails(found: Sequence[Patch], is_moving: np.ndarray) -> np.ndarray:
    """Which pairs are of one fast mover. It leaves a patch in each frame, which changes as it comes and as it goes."""
    when = np.array([is_moving[(..., *patch)].any(axis=(1, 2)) for patch in found])
    is_brief = when.sum(axis=1) <= 2
    follows = ((when[:, None] & when).sum(axis=2) == 1) & (when[:, None] != when).any(axis=2)
    linked = _connected(follows & np.outer(is_brief, is_brief) & _are_near(found, 1, _STRIDE))
    return linked & (linked.sum(axis=1) >= 3)


def _connected(links: np.ndarray) -> np.ndarray:
    """For each pair, whether some chain of links joins them."""
    links = links | np.eye(len(links), dtype=bool)
    while ((further := links @ links) != links).any():
        links = further
    return links


def _joined(found: Sequence[Patch], links: np.ndarray) -> list[Patch]:
    edges = np.array([_edges(patch) for patch in found])
    groups = [edges[list(members)] for members in dict.fromkeys(map(tuple, _connected(links).tolist()))]
    return [
        (slice(group[:, 0].min(), group[:, 1].max()), slice(group[:, 2].min(), group[:, 3].max())) for group in groups
    ]


def _edges(patch: Patch) -> tuple[int, int, int, int]:
    rows, columns = patch
    return rows.start, rows.stop, columns.start, columns.stop


def _trimmed(patch: Patch, weights: np.ndarray) -> Patch:
    def trim(run: slice, profile: np.ndarray) -> slice:
        first, last = np.searchsorted(profile.cumsum() / profile.sum(), [_STRAY, 1 - _STRAY]).tolist()
        return slice(int(run.start) + first, int(run.start) + last + 1)

    return trim(patch[0], weights[patch].sum(axis=1)), trim(patch[1], weights[patch].sum(axis=0))
