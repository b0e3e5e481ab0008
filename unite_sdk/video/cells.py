"""Shapes in a grid of flags."""

import numpy as np
from numpy.typing import ArrayLike

Patch = tuple[slice, slice]
"""Rows and columns."""


def runs(flags: ArrayLike, gap: int) -> list[slice]:
    """The runs of set flags, joined across up to `gap` unset ones."""
    places = np.flatnonzero(flags)
    if not places.size:
        return []
    breaks = np.flatnonzero(np.diff(places) > gap + 1)
    firsts = [places[0], *places[breaks + 1]]
    lasts = [*places[breaks], places[-1]]
    return [slice(int(first), int(last) + 1) for first, last in zip(firsts, lasts, strict=True)]


def patches(flags: np.ndarray, top: int = 0, left: int = 0) -> list[Patch]:
    """Rectangles around the set flags, cut apart wherever an empty row or column runs through."""
    found = []
    for rows in runs(flags.any(axis=1), gap=0):
        for columns in runs(flags[rows].any(axis=0), gap=0):
            part = flags[rows, columns]
            if part.any(axis=1).all():
                found.append((_shifted(rows, top), _shifted(columns, left)))
            else:
                found += patches(part, top + rows.start, left + columns.start)
    return found


def grown(flags: np.ndarray, cells: int) -> np.ndarray:
    """With every flag's neighbours set too, up to `cells` away."""
    for _ in range(cells):
        padded = np.pad(flags, 1)
        tall = padded[:-2] | padded[1:-1] | padded[2:]
        flags = tall[:, :-2] | tall[:, 1:-1] | tall[:, 2:]
    return flags


def length(run: slice) -> int:
    return run.stop - run.start


def _shifted(run: slice, by: int) -> slice:
    return slice(run.start + by, run.stop + by)
