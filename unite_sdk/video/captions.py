"""Tell a change in a camera's printed clock or counter from a small actor.

Size and place cannot: both are small, and either may be anywhere. But a digit is one of a row of glyphs.
"""

import numpy as np

SIDE = 360  # a short side at which a camera's text is still legible
_HEIGHTS = 0.012, 0.15  # of the picture's
_CHANGED = 0.3  # of the strongest change, which is the text's contrast
_STROKE = 0.35  # of the same
_LINE = 4  # the least length of a line, in text heights
_EDGES = 1.8  # that a row of pixels crosses in one text height; an upright stroke has two
_CLUTTER = 0.35  # of the line's edges, at most, in a strip just above or below it


def is_caption(before: np.ndarray, after: np.ndarray, rows: slice, columns: slice) -> bool:
    """Whether what changed in this part of two grey pictures lies in a line of text."""
    change = np.abs(after[rows, columns] - before[rows, columns])
    contrast = change.max()
    changed_rows, changed_columns = np.nonzero(change >= _CHANGED * contrast)
    top, bottom = rows.start + changed_rows.min(), rows.start + changed_rows.max() + 1
    left, right = columns.start + changed_columns.min(), columns.start + changed_columns.max() + 1
    height = bottom - top
    if not _HEIGHTS[0] <= height / len(after) <= _HEIGHTS[1]:
        return False

    def is_line(part: slice) -> bool:
        edges = _edges(after[:, part], _STROKE * contrast)
        inside = edges[top:bottom].mean(axis=0)
        squares = [square.sum() for square in np.array_split(inside, max(len(inside) // height, 1))]
        strips = edges[max(top - height // 2 - 2, 0) : max(top - 2, 0)], edges[bottom + 2 : bottom + 2 + height // 2]
        clutter = min((strip.mean() for strip in strips if strip.size), default=0)
        return len(squares) >= _LINE - 1 and np.median(squares) >= _EDGES and clutter <= _CLUTTER * inside.mean()

    # The digits that change are at one end of their line, or inside it.
    length = max(_LINE * height, right - left + 2 * height)
    starts = right - length, left, (left + right - length) // 2
    return any(is_line(slice(max(start, 0), start + length)) for start in starts)


def _edges(picture: np.ndarray, step: float) -> np.ndarray:
    """Where each row begins to rise or fall by `step`."""
    slope = picture[:, 2:] - picture[:, :-2]
    direction = np.sign(slope) * (np.abs(slope) >= step)
    return (direction[:, 1:] != 0) & (direction[:, 1:] != direction[:, :-1])
