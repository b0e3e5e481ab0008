"""CSV files that are safe to open in a spreadsheet."""

import csv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from unite_sdk.files import replacing


@contextmanager
def spreadsheet(path: Path | None) -> Iterator[Callable[..., object]]:
    """Yields a function that writes a row, or with no `path` does nothing."""
    if path is None:
        yield lambda *cells: None
        return
    # The byte-order mark makes Excel read accents right.
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8-sig", errors="replace") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        yield lambda *cells: writer.writerow(map(_as_text, cells))


def _as_text(cell: object) -> object:
    """A spreadsheet would run a name that starts like a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
