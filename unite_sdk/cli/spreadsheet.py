"""CSV files that are safe to open in a spreadsheet."""

import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

from unite_sdk.common.cells import ENCODING, csv_line
from unite_sdk.common.files import holds_something, replacing


class Table:
    """Rows that replace the file once all are known. A last column of warnings is there only if a row has one."""

    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        self._path = path
        self._columns = columns
        self._has_results = False
        self._has_warnings = False
        path.parent.mkdir(parents=True, exist_ok=True)
        self._rows = tempfile.TemporaryFile("w+", dir=path.parent)  # noqa: SIM115

    def add(self, cells: Sequence[object], is_error: bool, warning: str | None = None) -> None:
        self._has_results |= not is_error
        self._has_warnings |= bool(warning)
        blanks = [None] * (len(self._columns) - len(cells))
        print(json.dumps([*cells, *blanks, warning]), file=self._rows)

    def save(self) -> None:
        from unite_sdk.common.progress import say

        if not self._has_results and holds_something(self._path):
            say(f"There are no results, so {self._path} is left as it was.")
            return
        header = list(self._columns)
        if self._has_warnings:
            header.append("video warning" if "warning" in header else "warning")
        self._rows.seek(0)
        with (
            replacing(self._path.resolve()) as scratch,
            scratch.open("w", newline="", encoding=ENCODING, errors="replace") as file,
        ):
            file.write(csv_line(header))
            file.writelines(csv_line(json.loads(row)[: len(header)]) for row in self._rows)

    def close(self) -> None:
        self._rows.close()


def is_as_written(path: Path, first_columns: Sequence[str]) -> bool:
    """A spreadsheet saves the header in another way, and what it saved may hold the user's corrections."""
    header = csv_line(first_columns).rstrip().encode(ENCODING)
    with path.open("rb") as file:
        return file.read(len(header)) == header
