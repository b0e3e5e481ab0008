"""A time in a cell: seconds, a clock reading, or a count of frames or milliseconds."""

import re
from contextlib import suppress

from unite_sdk.datasets.numerals import parse_number, whole_number
from unite_sdk.datasets.tables import Row, Table

_SECONDS_PER = {None: 1, "seconds": 1, "milliseconds": 0.001, "minutes": 60}
COUNTED_UNITS = ("frames", "milliseconds")
_CLOCK = re.compile(r"(?:([0-9]{1,4}):)?([0-9]{1,4}):([0-9]{1,2}(?:[.,][0-9]+)?)")
_SECONDS_SIGN = re.compile(r"(?<=\d) ?(s|secs?)$")


def parse_time(cell: str, unit: str | None = None, decimal_commas: bool | None = None) -> float:
    """Seconds, or for that `unit` a frame's number. Raises a `ValueError` that says what is wrong with the cell."""
    if ":" in cell and unit not in COUNTED_UNITS and (clock := _CLOCK.fullmatch(cell)):
        hours, minutes, seconds = clock.groups("0")
        return float(seconds.replace(",", ".")) + 60 * int(minutes) + 3600 * int(hours)
    if unit in (None, "seconds") and cell[-1:].isalpha():
        cell = _SECONDS_SIGN.sub("", cell)
    if unit == "frames" and not decimal_commas and (frame := whole_number(cell)):
        return float(frame)
    number = parse_number(cell, decimal_commas)
    if number < 0:
        raise ValueError("is negative")
    if unit == "frames" and not number.is_integer():
        raise ValueError("is not a whole number")
    return number if unit == "frames" else number * _SECONDS_PER[unit]


def read_time(table: Table, row: Row, cell: str, unit: str | None = None, decimal_commas: bool | None = None) -> float:
    try:
        return parse_time(cell, unit, decimal_commas)
    except ValueError as error:
        remedy = f"{unit} (1600)" if unit in COUNTED_UNITS else f"{unit or 'seconds'} (75.5) or h:mm:ss (0:01:15.5)"
        raise table.error(row, f"{cell!r} is not a time: it {error}. Write {remedy}.") from None


def as_time(cell: str) -> float | None:
    with suppress(ValueError):
        return parse_time(cell, decimal_commas=True)
    return None
