"""Where to look: frame each mover so that its actors are as large as the source's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unite_sdk.video.activity import CELL, FINE_SIDE, fine_changes, level
from unite_sdk.video.areas import WHOLE, Box
from unite_sdk.video.cells import length
from unite_sdk.video.movers import find_movers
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


def whole_picture(changes: np.ndarray) -> Region:
    return Region(WHOLE, None, level(changes), 0)


def find_regions(changes: np.ndarray, size: tuple[int, int], framing: Framing) -> list[Region]:
    """From the fine changes `[steps, rows, columns]` of a picture of this width and height. The busiest comes first.

    Movers that are large enough as they are share one region, the whole picture.
    """
    cell = CELL * min(size) / FINE_SIDE
    regions: list[Region] = []
    for (rows, columns), weight in find_movers(changes, min(size)):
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
    movers = find_movers(changes, min(size))
    return min(length(movers[0].patch[0]) / min(changes.shape[1:]), 1) if movers else 0


def _crop(extent: Box, size: tuple[int, int], framing: Framing) -> Box:
    """In pixels. It is square, or as wide as the actors' path."""
    for_actors = extent.height / min(framing.actor_size, _LARGEST_ACTOR)
    for_path = extent.width / (_LONGEST - 2 * _MARGIN)
    height = min(round(max(for_actors, for_path, framing.detail / _MOST_ENLARGED)), *size)
    width = min(round(max(height, extent.width + 2 * _MARGIN * height)), size[0])
    left = min(max(round((extent.left + extent.right - width) / 2), 0), size[0] - width)
    top = min(max(round((extent.top + extent.bottom - height) / 2), 0), size[1] - height)
    return Box(left, top, left + width, top + height)
