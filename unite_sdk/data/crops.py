"""Draw boxes. A box is `(left, top, width, height)` in pixels."""

import math

import numpy as np

Box = tuple[int, int, int, int]

_SCALES = (1, 0.875, 0.75, 0.66)
_SCALE_PAIRS = [(a, b) for i, a in enumerate(_SCALES) for j, b in enumerate(_SCALES) if abs(i - j) <= 1]
# Corners, centre, edge midpoints and quarter points, in quarters of the slack.
_ANCHORS = [(x, y) for x in range(5) for y in range(5) if x % 2 == y % 2]


def centre_crop(width: int, height: int) -> Box:
    side = min(width, height)
    return (width - side) // 2, (height - side) // 2, side, side


def multi_scale_crop(rng: np.random.Generator, width: int, height: int) -> Box:
    """Table 10's crop: each side one of four fractions of the short side, at one of 13 places."""
    across, down = (int(min(width, height) * scale) for scale in _SCALE_PAIRS[rng.integers(len(_SCALE_PAIRS))])
    x, y = _ANCHORS[rng.integers(len(_ANCHORS))]
    return x * (width - across) // 4, y * (height - down) // 4, across, down


def random_box(
    rng: np.random.Generator, width: int, height: int, areas: tuple[float, float], max_aspect: float
) -> Box | None:
    """A box with a uniform share of the area and a log-uniform shape, or None if ten draws do not fit."""
    for _ in range(10):
        area, aspect = width * height * rng.uniform(*areas), max_aspect ** rng.uniform(-1, 1)
        across, down = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 0 < across <= width and 0 < down <= height:
            return int(rng.integers(width - across + 1)), int(rng.integers(height - down + 1)), across, down
    return None
