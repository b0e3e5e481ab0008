"""Numbers as spreadsheets write them in any country."""

import re
from collections.abc import Iterable

_NUMBER = re.compile(r"[+-]?(\d{1,15}\.?\d*|\.\d+)(e[+-]?\d\d?)?", re.IGNORECASE | re.ASCII)
_TWO_READINGS = re.compile(r"[1-9]\d{0,2},\d{3}")
_COMMA_GROUPS = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_DOT_GROUPS = re.compile(r"[1-9]\d{0,2}(\.\d{3})+(,\d+|\.\d{3})")
_SPACE_GROUPS = re.compile(r"[1-9]\d{0,2}([\s'\u2019]\d{3})+([.,]\d+)?")


def has_decimal_commas(cells: Iterable[str], separator: str, are_counts: bool = False) -> bool | None:
    """How to read `1,600` among these cells: as 1.6, as 1600, or None where nothing in the file tells."""
    with_commas = [cell for cell in cells if "," in cell]
    if not all(map(_COMMA_GROUPS.fullmatch, with_commas)):  # such as 0,48
        return True
    if are_counts or not all(map(_TWO_READINGS.fullmatch, with_commas)):  # such as 1,600.5
        return False
    return True if separator == ";" else None  # spreadsheets use semicolons where the comma is taken


def parse_number(cell: str, decimal_commas: bool | None) -> float:
    """Raises a `ValueError` that says what is wrong with the cell."""
    if _NUMBER.fullmatch(cell):
        return float(cell)
    plain = cell
    if decimal_commas is None and _TWO_READINGS.fullmatch(cell):
        raise ValueError(f"could be {cell.replace(',', '.')} or {cell.replace(',', '')}")
    if _COMMA_GROUPS.fullmatch(cell) and not (decimal_commas and _TWO_READINGS.fullmatch(cell)):
        plain = cell.replace(",", "")
    elif _DOT_GROUPS.fullmatch(cell):
        plain = cell.replace(".", "")
    elif _SPACE_GROUPS.fullmatch(cell):
        plain = re.sub(r"[^\d.,]", "", cell)
    if not _NUMBER.fullmatch(plain := plain.replace(",", ".")):
        raise ValueError("is not a number")
    return float(plain)


def whole_number(cell: str) -> str | None:
    """`3` for `3`, `03` and the `3.0` that pandas writes, and `1200` for `1,200`. `1.000` could be either."""
    if match := re.fullmatch(r"0*([0-9]{1,15})(?:[.,]00?)?", cell):
        return match[1]
    is_grouped = re.fullmatch(r"[1-9][0-9]{0,2}([,.\s'\u2019][0-9]{3}){1,4}", cell) and not cell.endswith(".000")
    return re.sub(r"\D", "", cell) if is_grouped else None
