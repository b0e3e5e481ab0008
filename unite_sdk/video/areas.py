"""Parts of a picture, in shares of its upright width and height from the top left corner."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

_LONGEST_BOUNDS = 2  # times the other side
_HOW_TO_WRITE = "write a box as [left, top, right, bottom], or a polygon as three or more [x, y] corners"


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def __str__(self) -> str:
        return f"[{', '.join(f'{edge:.2f}' for edge in self)}]"

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def in_shares(self, size: tuple[int, int]) -> "Box":
        """From pixels, in a picture of this width and height."""
        return Box(*(round(min(edge / side, 1), 5) for edge, side in zip(self, size * 2, strict=True)))

    def out_of(self, part: "Box") -> "Box":
        """From shares of `part` to shares of the picture."""
        origins, sides = part[:2] * 2, (part.width, part.height) * 2
        return Box(*(round(origin + edge * side, 5) for edge, origin, side in zip(self, origins, sides, strict=True)))

    def union(self, other: "Box") -> "Box":
        return Box(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))

    def overlap(self, other: "Box") -> float:
        """The area that they share, over the area that either covers."""
        across = max(min(self.right, other.right) - max(self.left, other.left), 0)
        down = max(min(self.bottom, other.bottom) - max(self.top, other.top), 0)
        return across * down / (self.width * self.height + other.width * other.height - across * down)


WHOLE = Box(0, 0, 1, 1)


@dataclass(frozen=True)
class Polygon:
    corners: tuple[tuple[float, float], ...]

    @classmethod
    def of(cls, given: Sequence[float] | Sequence[Sequence[float]]) -> "Polygon":
        """From `[left, top, right, bottom]`, or three or more `[x, y]` corners. A `ValueError` says what is wrong."""
        corners = _corners(given)
        if not all(0 <= share <= 1 for corner in corners for share in corner):
            raise ValueError("its numbers must be from 0 to 1: divide pixels by the picture's width and height")
        (x0, y0), *others = corners
        if not any((x1 - x0) * (y2 - y0) != (x2 - x0) * (y1 - y0) for x1, y1 in others for x2, y2 in others):
            raise ValueError("its corners lie on one line, so it covers nothing")
        return cls(corners)


@dataclass(frozen=True)
class Coverage:
    """What a camera is to watch: all that is in a zone and under no mask. With no zones, the picture is one."""

    masks: tuple[Polygon, ...] = ()
    zones: tuple[Polygon, ...] = ()

    @property
    def bounds(self) -> Box | None:
        """The box around the zones, which takes the picture's place."""
        if not self.zones:
            return None
        corners = np.concatenate([zone.corners for zone in self.zones])
        low, high = corners.min(axis=0), corners.max(axis=0)
        sides = np.maximum(high - low, (high - low).max() / _LONGEST_BOUNDS)
        first = np.clip((low + high - sides) / 2, 0, 1 - sides)
        return Box(*first.tolist(), *(first + sides).tolist())

    def hidden(self, height: int, width: int, box: Box | None = None) -> np.ndarray | None:
        """Which pixels of `box`, or of the bounds, are not to be watched. None if all are."""
        return _hidden(self, height, width, box or self.bounds or WHOLE) if self.masks or self.zones else None

    def blanked(self, pixels: np.ndarray, box: Box | None = None) -> np.ndarray:
        """One or more pictures of `box`, or of the bounds. What is hidden takes the mean colour of the rest."""
        hidden = self.hidden(pixels.shape[-3], pixels.shape[-2], box)
        if hidden is None:
            return pixels
        seen = pixels[..., ::4, ::4, :][..., ~hidden[::4, ::4], :].reshape(-1, 3)
        return np.where(hidden[..., None], seen.mean(axis=0).astype(np.uint8) if seen.size else np.uint8(0), pixels)


EVERYTHING = Coverage()


@lru_cache(64)
def _hidden(coverage: Coverage, height: int, width: int, box: Box) -> np.ndarray | None:
    from PIL import Image, ImageDraw  # most cameras need none, and every decoding process imports this module

    picture = Image.new("1", (width, height), bool(coverage.zones))
    draw = ImageDraw.Draw(picture)
    for polygons, is_hidden in ((coverage.zones, False), (coverage.masks, True)):
        for polygon in polygons:
            corners = (np.array(polygon.corners) - box[:2]) / (box.width, box.height) * (width, height)
            draw.polygon(corners.ravel().tolist(), fill=is_hidden)
    hidden = np.asarray(picture)
    return hidden if hidden.any() else None


def _corners(given: object) -> tuple[tuple[float, float], ...]:
    match given:
        case [int() | float() as left, int() | float() as top, int() | float() as right, int() | float() as bottom]:
            if left >= right or top >= bottom:
                raise ValueError("a box is [left, top, right, bottom], with left below right and top below bottom")
            return (left, top), (right, top), (right, bottom), (left, bottom)
        case [_, _, _, *_]:
            return tuple(map(_corner, given))
    raise ValueError(_HOW_TO_WRITE)


def _corner(given: object) -> tuple[float, float]:
    match given:
        case [int() | float() as x, int() | float() as y]:
            return x, y
    raise ValueError(_HOW_TO_WRITE)
