"""Rows and columns of text, as spreadsheets and scripts write them."""

import csv
import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from unite_sdk.errors import UniteError

SEPARATORS = "\t;,| "
SAMPLE_ROWS = 50
_SAMPLE_CHARACTERS = 1000 * SAMPLE_ROWS
_COMMENT = re.compile(r"#(\s|$)")
_TOTAL = re.compile(r"(grand )?totals?:? [\d\s.,:]+", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#") and bool(_COMMENT.match(self.cells[0]))


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    rows: list[Row]
    separator: str = ","
    row_word: str = "line"

    @classmethod
    def below(cls, header: Row, rows: list[Row], path: Path, separator: str) -> "Table":
        """The rows after `header`, without comments, or the header's repeats in files that were joined."""
        body = [row for row in rows if row.line > header.line and row.cells != header.cells and not row.is_comment]
        table = cls(path, header.cells, body, separator)
        if wide := next((row for row in body if len(row.cells) > len(header.cells)), None):
            raise table.error(wide, "more cells than the header has. Quote any cell that contains the separator.")
        return table

    @property
    def headings(self) -> list[str]:
        return list(map(heading_key, self.header))

    def column(self, index: int) -> list[str]:
        return [row.cell(index) for row in self.rows]

    def records(self) -> list[tuple[Row, dict[str, str]]]:
        """Each row, and its cells by `heading_key`."""
        headings = self.headings
        return [(row, {heading: row.cell(index) for index, heading in enumerate(headings)}) for row in self.rows]

    def where(self, row: Row) -> str:
        return f"{self.path}, {self.row_word} {row.line}"

    def error(self, row: Row, problem: str) -> UniteError:
        return UniteError(f"{self.where(row)}: {problem}")


def heading_key(cell: str) -> str:
    """The same for `File Name`, `file_name` and `Filename (mp4)`."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", cell.casefold())


def words_of(name: str) -> list[str]:
    """`trainSet_01` is `train`, `set` and `01`."""
    return re.findall(r"\d+|[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def sample_of(text: str) -> str:
    """The first lines, which are enough to tell a file's layout."""
    return "\n".join(text[:_SAMPLE_CHARACTERS].lstrip("\n").split("\n")[: 2 * SAMPLE_ROWS])


def split_rows(path: Path, text: str, separator: str) -> list[Row]:
    """The rows that hold something, each without its trailing empty cells. A last row of totals is left out."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = []
    try:
        for padded in reader:
            cells = list(map(str.strip, padded))
            while cells and not cells[-1]:
                cells.pop()
            if cells and not cells[0].startswith("sep="):  # Excel's hint
                rows.append(Row(reader.line_num, cells))
    except csv.Error as error:
        raise UniteError(f"{path}, line {reader.line_num}: {error}. Is a quote left open?") from None
    return rows[:-1] if rows and _TOTAL.fullmatch(" ".join(rows[-1].cells).strip()) else rows


def find_table(path: Path, text: str, is_header: Callable[[set[str]], bool]) -> Table | None:
    """The table under the first row whose `heading_key`s satisfy `is_header`. Title rows may stand above it."""

    def header_of(rows: list[Row]) -> Row | None:
        return next((row for row in rows if is_header(set(map(heading_key, row.cells)))), None)

    for separator in SEPARATORS:
        if header_of(split_rows(path, sample_of(text), separator)):
            rows = split_rows(path, text, separator)
            return Table.below(header_of(rows) or rows[0], rows, path, separator)
    return None
