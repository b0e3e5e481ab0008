"""Parts of a picture, in shares of its upright width and height from the top left corner."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float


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


EVERYTHING = Coverage()


def _corners(given: object) -> tuple[tuple[float, float], ...]:
    match given:
        case [int() | float() as left, int() | float() as top, int() | float() as right, int() | float() as bottom]:
            if left >= right or top >= bottom:
                raise ValueError("a box is [left, top, right, bottom], with left below right and top below bottom")
            return (left, top), (right, top), (right, bottom), (left, bottom)
        case [_, _, _, *_]:
            return tuple(map(_corner, given))
    raise ValueError("write a box as [left, top, right, bottom], or a polygon as three or more [x, y] corners")


def _corner(given: object) -> tuple[float, float]:
    match given:
        case [int() | float() as x, int() | float() as y]:
            return x, y
    raise ValueError("write a box as [left, top, right, bottom], or a polygon as three or more [x, y] corners")
