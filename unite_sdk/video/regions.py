"""Where to look: group movement into regions, and frame each so that its actors are as large as the source's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unite_sdk.video.activity import CELL, FINE_SIDE, IDLE_BELOW, fine_changes, level
from unite_sdk.video.areas import WHOLE, Box
from unite_sdk.video.cells import Patch, length, patches
from unite_sdk.video.pixels import Pixels

MAX_REGIONS = 4
"""In a window or a clip. Those with the most movement are taken."""
LEAST_ZOOM = 1.8  # a smaller difference in size is within what training's crops cover
_LEAST_DETAIL = 1.5  # times the source's pixels; a smaller picture has no more to show
_LARGEST_ACTOR = 0.8  # a moving camera makes the source's actors seem to fill the picture
_WIDE_SOURCE = 0.25  # actors smaller than this are lost in scaling, so the source is cropped too
_WIDE_SOURCE_CROPPED = 0.6
_MOST_ENLARGED = 2
_MARGIN = 0.1  # of a crop's height, to the left and right of the movement
_LONGEST = 2.5  # times a crop's height
_CAMERA_MOVES = 0.2  # of the cells
_FAINT = 0.12  # of the strongest change: shadows, grass and a codec's shimmer
_STRAY = 0.01  # of a region's movement, which may lie beyond each of its sides
_LEAST_ROWS = 3
_MOST_PATCHES = 48
_REACH = 0.3, 0.4  # down and across, in heights: patches that are this near belong together
_GROUP = 2  # in heights: so do those that span no more, such as two people who meet, or the two edges of a plain coat
_TOUCHING = 70  # pixels: and those that would be in each other's smallest crop, as the limbs of one who fidgets are
_STRIDE = 3  # in heights: the furthest that a runner gets in a step


@dataclass(frozen=True)
class Framing:
    """How the source's clips show their actors. Sizes are the height of what moves, as a share of the short side."""

    actor_size: float
    """The median."""
    smallest: float
    """What all but a twentieth of the clips reach."""
    short_side: int
    """The median, in pixels."""

    @classmethod
    def of(cls, actor_sizes: Sequence[float], short_sides: Sequence[int]) -> "Framing":
        """From a sample of the source's clips. One in which nothing moves says nothing about its actors' size."""
        smallest, typical = np.quantile([size for size in actor_sizes if size] or [0], [0.05, 0.5]).round(3).tolist()
        short_side = round(np.median(short_sides))
        if 0 < typical < _WIDE_SOURCE and short_side >= _LEAST_DETAIL * FINE_SIDE:
            return cls(_WIDE_SOURCE_CROPPED, _WIDE_SOURCE_CROPPED, short_side)
        return cls(typical, smallest, short_side)

    @property
    def detail(self) -> int:
        """The pixels across that the model is used to."""
        return min(self.short_side, FINE_SIDE)

    @property
    def small_below(self) -> float:
        """The size under which actors get a crop of their own."""
        return min(min(self.actor_size, _LARGEST_ACTOR) / LEAST_ZOOM, self.smallest)

    def can_zoom(self, size: tuple[int, int]) -> bool:
        """Whether a picture of this width and height is searched for regions at all."""
        return self.small_below > 0 and min(size) >= _LEAST_DETAIL * self.detail


class Region(NamedTuple):
    extent: Box
    """What moved."""
    box: Box | None
    """What the model is to see. None for the whole picture."""
    levels: np.ndarray
    """How much it moved in each step."""
    weight: float


class _Mover(NamedTuple):
    patch: Patch
    weight: float


def whole_picture(changes: np.ndarray) -> Region:
    return Region(WHOLE, None, level(changes), 0)


def find_regions(changes: np.ndarray, size: tuple[int, int], framing: Framing) -> list[Region]:
    """From the fine changes `[steps, rows, columns]` of a picture of this width and height. The busiest comes first.

    Movers that are large enough as they are share one region, the whole picture.
    """
    cell = CELL * min(size) / FINE_SIDE
    regions: list[Region] = []
    for (rows, columns), weight in _movers(changes, min(size)):
        extent = Box(columns.start * cell, rows.start * cell, columns.stop * cell, rows.stop * cell)
        if extent.height < framing.small_below * min(size):
            crop = _crop(extent, size, framing).in_shares(size)
            regions.append(Region(extent.in_shares(size), crop, level(changes[:, rows, columns]), weight))
        elif all(region.box for region in regions):
            regions.append(Region(extent.in_shares(size), None, level(changes), weight))
    return regions


def actor_size(pictures: Pixels, size: tuple[int, int]) -> float:
    """That of the busiest mover in a clip's scaled frames, or 0. `size` is the width and height before scaling."""
    changes = fine_changes(pictures, min(size))
    movers = _movers(changes, min(size))
    return min(length(movers[0].patch[0]) / min(changes.shape[1:]), 1) if movers else 0


def _movers(changes: np.ndarray, short_side: int) -> list[_Mover]:
    """Each covers all the places that it was in during these steps."""
    shares = (changes >= IDLE_BELOW).mean(axis=(1, 2))
    if np.sort(shares)[(len(shares) - 1) // 2] > _CAMERA_MOVES:
        return [_Mover((slice(0, changes.shape[1]), slice(0, changes.shape[2])), float(changes.sum()))]
    is_moving = changes >= max(IDLE_BELOW, _FAINT * level(changes).max())
    weights = (changes * is_moving).sum(axis=0)
    found = [patch for patch in patches(weights > 0) if is_moving[(..., *patch)].sum() > 2]
    if not found:
        return []
    found = sorted(found, key=lambda patch: -weights[patch].sum())[:_MOST_PATCHES]
    touching = min(max(_TOUCHING * FINE_SIDE / CELL / short_side, 2), 9)
    found = _joined(found, _trails(found, is_moving))
    while len(fewer := _joined(found, _are_near(found, *_REACH, touching))) < len(found):
        found = fewer
    movers = [_Mover(_trimmed(patch, weights), float(weights[patch].sum())) for patch in found]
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


def _crop(extent: Box, size: tuple[int, int], framing: Framing) -> Box:
    """In pixels. It is square, or as wide as the actors' path."""
    for_actors = extent.height / min(framing.actor_size, _LARGEST_ACTOR)
    for_path = extent.width / (_LONGEST - 2 * _MARGIN)
    height = min(round(max(for_actors, for_path, framing.detail / _MOST_ENLARGED)), *size)
    width = min(round(max(height, extent.width + 2 * _MARGIN * height)), size[0])
    left = min(max(round((extent.left + extent.right - width) / 2), 0), size[0] - width)
    top = min(max(round((extent.top + extent.bottom - height) / 2), 0), size[1] - height)
    return Box(left, top, left + width, top + height)
