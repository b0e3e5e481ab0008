"""`watch --csv`: a table for files, and for live sources a log that only grows."""

import codecs
import csv
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from unite_sdk.cli.spreadsheet import Table, is_as_written
from unite_sdk.common.cells import ENCODING, csv_line
from unite_sdk.datasets.text import encoding_of
from unite_sdk.errors import UniteError
from unite_sdk.runtime.watching.segment import Segment

_CORE_COLUMNS = ("source", "start", "end", "label", "confidence", "time", "error")  # by these a file is known as ours
COLUMNS = (*_CORE_COLUMNS, "id", "box")

_HEAD_BYTES = 256
_TITLE_LINES = 20


def is_segment_table(path: Path) -> bool:
    """A log is not, since a camera's past cannot be watched again."""
    if not is_as_written(path, _CORE_COLUMNS):
        return False
    with path.open(newline="", encoding=ENCODING, errors="replace") as file:
        return not any(row["time"] for row in csv.DictReader(file))


def is_segment_log(path: Path) -> bool:
    return _Layout.of(path.read_bytes()) is not None


class SegmentTable(Table):
    def __init__(self, path: Path) -> None:
        super().__init__(path, COLUMNS)

    def record(self, segment: Segment) -> None:
        self.add([_cell(segment, column) for column in COLUMNS], is_error=segment.kind == "error")


class SegmentLog:
    """Each segment is on disk when `record` returns.

    Actions in progress are the last rows, with no `end`, and are written over when they end. The file is opened
    anew each time, since it may have been rotated, saved by a spreadsheet, or added to by another process.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._layout = _Layout()
        self._head = b""
        self._in_progress: dict[tuple[str, int], bytes] = {}
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._open() as file:
            self._prepare(file)

    def record(self, segment: Segment) -> None:
        with self._open() as file:
            self._prepare(file)
            if not _step_back_over(file, b"".join(self._in_progress.values())):
                self._in_progress.clear()  # those rows are no longer last, so they stay
            action = segment.source, segment.region
            if segment.label:
                self._in_progress.pop(action, None)
            row = self._layout.row(segment)
            if segment.kind == "start":
                self._in_progress[action] = row
                row = b""
            file.write(row + b"".join(self._in_progress.values()))
            file.truncate()
            os.fsync(file.fileno())

    def _open(self) -> BinaryIO:
        file = open(self._path, "r+b", opener=lambda path, flags: os.open(path, flags | os.O_CREAT, 0o666))  # noqa: SIM115
        if sys.platform != "win32":
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX)
        return file

    def _prepare(self, file: BinaryIO) -> None:
        """See that the file has a header, and that its last line is whole."""
        head = file.read(_HEAD_BYTES)
        if not head:
            self._layout = _Layout()
            file.write(csv_line(COLUMNS).encode(ENCODING))
        elif head != self._head:
            content = head + file.read()
            if not (layout := _Layout.of(content)):
                raise UniteError(f"{self._path} has lost its header, {','.join(COLUMNS)}. Name a new `--csv`.")
            self._layout = layout
            file.write(layout.end_of_last_line(content))
        self._head = head


@dataclass(frozen=True)
class _Layout:
    """How a log is written, which changes when a spreadsheet saves it."""

    encoding: str = "utf_8"
    delimiter: str = ","
    columns: tuple[str, ...] = COLUMNS
    has_decimal_comma: bool = False

    @classmethod
    def of(cls, content: bytes) -> "_Layout | None":
        encoding = _encoding_of(content)
        lines = content.decode(encoding, "replace").removeprefix("\ufeff").splitlines()
        for number, line in enumerate(lines[:_TITLE_LINES]):
            for delimiter in ",;\t|":
                columns = tuple(name.strip(' "').lower() for name in line.split(delimiter))
                if set(_CORE_COLUMNS) <= set(columns):
                    rows = csv.DictReader(lines[number + 1 :], columns, delimiter=delimiter)
                    has_decimal_comma = any("," in (row["confidence"] or "") for row in rows)
                    return cls(encoding, delimiter, columns, has_decimal_comma)
        return None

    def row(self, segment: Segment) -> bytes:
        cells = [_cell(segment, column) if column in COLUMNS else None for column in self.columns]
        if self.has_decimal_comma:
            cells = [str(cell).replace(".", ",") if isinstance(cell, float) else cell for cell in cells]
        return csv_line(cells, self.delimiter).encode(self.encoding, "backslashreplace")

    def end_of_last_line(self, content: bytes) -> bytes:
        """Editors leave out the last line break, and a full disk may stop a row inside its quotes."""
        text = content.decode(self.encoding, "replace")
        if text.endswith(("\n", "\r")):
            return b""
        quote = '"' if text.splitlines()[-1].count('"') % 2 else ""
        return f"{quote}\r\n".encode(self.encoding)


def _cell(segment: Segment, column: str) -> object:
    value = getattr(segment, column)
    return " ".join(f"{share:.3f}" for share in value) if column == "box" and value else value


def _encoding_of(content: bytes) -> str:
    """One that adds no byte-order mark."""
    encoding = encoding_of(content) or "utf_8"
    if encoding == "utf_16":
        return "utf_16_be" if content.startswith(codecs.BOM_UTF16_BE) else "utf_16_le"
    return encoding


def _step_back_over(file: BinaryIO, ending: bytes) -> bool:
    """Go to where `ending` begins, or to the file's end if it ends otherwise."""
    start = max(file.seek(0, os.SEEK_END) - len(ending), 0)
    file.seek(start)
    if file.read() != ending:
        return False
    file.seek(start)
    return True
