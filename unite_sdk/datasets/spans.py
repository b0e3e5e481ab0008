"""The part of its video that each row of a list means. A time is understood or refused, never passed over."""

import re
from collections.abc import Sequence
from itertools import pairwise
from operator import lt
from pathlib import Path
from typing import cast

from unite_sdk.datasets.columns import (
    TimeColumn,
    is_metadata,
    may_hold_times,
    names_a_duration,
    names_an_edge,
    time_columns,
)
from unite_sdk.datasets.lengths import Span, frames_to_seconds
from unite_sdk.datasets.numerals import has_decimal_commas
from unite_sdk.datasets.tables import SAMPLE_ROWS, Row, Table
from unite_sdk.datasets.times import COUNTED_UNITS, as_time, read_time
from unite_sdk.errors import UniteError

_DATE = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}|^\d{10}")
_RENAME = "name the times `start` and `end`, with `_ms` or `_frame` after each unless they are seconds"


def read_spans(table: Table, places: Sequence[Path], used: set[int], labelled: bool) -> list[Span]:
    """Each row's start and end in seconds. `used` are the columns that hold something else.

    A label on the wrong stretch gives wrong results, so a `labelled` list must leave no time to a guess.
    """
    columns = {edge: column for edge, column in time_columns(table).items() if any(table.column(column.position))}
    if labelled and len(columns) < 2:
        _refuse_unread_times(table, used | {column.position for column in columns.values()})
        if columns:
            ((edge, column),) = columns.items()
            raise UniteError(
                f"{table.path} has the column {table.header[column.position]!r}, but no "
                f"{'end or duration' if edge == 'start' else 'start'} to go with it. Add one, or remove that column."
            )
    if not columns:
        return [(None, None)] * len(table.rows)

    in_frames = _require_one_scale(table, list(columns.values())) == "frames"
    values = {edge: _read_column(table, columns, edge, labelled) for edge in columns}
    blank: list[float | None] = [None] * len(table.rows)
    starts, ends = values.get("start", blank), values.get("end", blank)
    if "duration" in values:
        lengths = zip(starts, values["duration"], strict=True)
        ends = [None if length is None else round((start or 0) + length, 9) for start, length in lengths]
    spans = list(zip(starts, ends, strict=True))
    for row, (start, end) in zip(table.rows, spans, strict=True):
        if end is not None and end <= (start or 0):
            moment = f"frame {end:g}" if in_frames else f"{end:g} s"
            raise table.error(row, f"the clip ends at {moment}, which is not after its start.")
    return frames_to_seconds(places, spans) if in_frames else spans


def _read_column(table: Table, columns: dict[str, TimeColumn], edge: str, labelled: bool) -> list[float | None]:
    position, unit = columns[edge]
    all_times = (cell for column in columns.values() for cell in table.column(column.position))
    decimal_commas = has_decimal_commas(all_times, table.separator, unit in COUNTED_UNITS)

    def read(row: Row, cell: str) -> float | None:
        if labelled and not cell:
            raise table.error(row, f"the {edge} is empty. Fill it in; a whole video runs from 0 to the word `end`.")
        if not cell or (edge != "start" and cell.lower() == "end"):
            return None
        return read_time(table, row, cell, unit, decimal_commas)

    return list(map(read, table.rows, table.column(position)))


def _require_one_scale(table: Table, columns: list[TimeColumn]) -> str | None:
    """The first column's unit. With `start_frame`, a plain `duration` could be frames or seconds."""
    units = {column.unit for column in columns}
    if len(units) > 1 and ("frames" in units or (None in units and "seconds" not in units)):
        headings = " and ".join(repr(table.header[column.position]) for column in columns)
        raise UniteError(f"{table.path}: {headings} may be in different units. Put the same unit in both headings.")
    return columns[0].unit


def _refuse_unread_times(table: Table, used: set[int]) -> None:
    """Other columns are ignored, unless their headings or their numbers suggest times."""
    others = {position: heading for position, heading in enumerate(table.header) if heading and position not in used}
    for position, heading in others.items():
        if _seems_to_hold_times(table, position):
            raise UniteError(
                f"{table.path}: the column {heading!r} seems to hold times, in a form that is not known. "
                f"If the labels are for parts of the videos, {_RENAME}. Otherwise remove the column."
            )
    numeric = {position: times for position in others if (times := _sampled_times(table, position))}
    unknown = [position for position in numeric if not is_metadata(others[position])]
    if "confidence" in table.headings:  # `predict --csv` adds each class's probability
        unknown = [position for position in unknown if max(numeric[position]) > 1]
    lengths = [position for position in numeric if names_a_duration(others[position])]
    pairs = [(first, second) for first, second in pairwise(unknown) if all(map(lt, numeric[first], numeric[second]))]
    pairs += [(first, second) for first in unknown for second in lengths if first != second]
    if pairs:
        first, second = pairs[0]
        raise UniteError(
            f"{table.path}: the columns {others[first]!r} and {others[second]!r} could mark parts of the videos. "
            f"If they do, {_RENAME}. Otherwise remove them."
        )


def _seems_to_hold_times(table: Table, position: int) -> bool:
    heading = table.header[position]
    if may_hold_times(heading):
        cells = (cell for cell in table.column(position) if re.search(r"\d", cell))
        return any(names_an_edge(heading) or not _DATE.search(cell) for cell in cells)  # not when it was filmed
    return all(_is_range(row.cell(position)) for row in table.rows[:SAMPLE_ROWS])


def _is_range(cell: str) -> bool:
    """Such as `0:05-0:12`, `40 to 52` or `[1.5, 3]`."""
    match [as_time(part) for part in re.split(r"\s*(?:-|\u2013|to|, )\s*", cell.strip("[]()"))]:
        case [float(start), float(end)]:
            return start < end
    return False


def _sampled_times(table: Table, position: int) -> list[float]:
    """The column's first cells, if all of them could be times."""
    times = [as_time(row.cell(position)) for row in table.rows[:SAMPLE_ROWS]]
    return [] if None in times else cast(list[float], times)
