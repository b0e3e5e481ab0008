"""Read a file that names numbered classes. A name is never shifted or guessed: a doubtful file is refused."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise
from pathlib import Path

from unite_sdk.datasets.numerals import whole_number
from unite_sdk.datasets.other_formats import read_annotations
from unite_sdk.datasets.tables import Row, Table, heading_key, split_rows, words_of
from unite_sdk.datasets.text import parse_json
from unite_sdk.errors import UniteError

# From the surest to the least sure.
_NAME_HEADINGS = (
    *("name", "classname", "labelname", "actionname", "categoryname", "displayname", "names", "classnames"),
    *("labelnames", "key", "class", "label", "classlabel", "classes", "labels", "action", "actions", "activity"),
    *("activities", "category", "categories"),
)
_NUMBER_HEADINGS = (
    *("id", "classid", "labelid", "index", "classindex", "labelindex", "idx", "number", "no", "nr", "code"),
    *("label", "class"),
)
_TITLE_WORDS = {"class", "classes", "label", "labels", "name", "names", "list", "actions", "categories"}
_MOST_TITLE_ROWS = 5
_SEPARATORS = "\t;,|"
_REMEDY = "Write `NUMBER NAME` on each line, or give the file the header `id,name`."


def read_numbered_names(path: Path, used: Collection[int] = ()) -> dict[str, str]:
    """Each number's name. `used` are the numbers that a list uses, which can tell a title from a first name."""
    text = read_annotations(path, _REMEDY)
    if path.suffix.lower() == ".json":
        return _from_json(path, text)
    for separator in _SEPARATORS:
        rows = _rows(path, text, separator)
        if _is_numbered(rows) or _has_header(rows):
            return _from_columns(path, rows, separator)
    lines = [Row(number, [line.strip()]) for number, line in enumerate(text.split("\n"), start=1)]
    lines = [line for line in lines if _holds_a_name(line) and not line.is_comment]
    rows = list(map(_split_off_number, lines))
    if _is_numbered(rows) and not _are_numbered_names(rows):
        return _from_columns(path, rows, " ")
    return _from_lines(path, lines, used)


def _rows(path: Path, text: str, separator: str) -> list[Row]:
    rows = split_rows(path, text, separator)
    return [row for row in rows if _holds_a_name(row) and (not row.is_comment or row.cells[0] == "#")]


def _holds_a_name(row: Row) -> bool:
    """Unlike an underline, or Excel's hint at its separator."""
    return any(re.search(r"\w", cell) for cell in row.cells) and not row.cells[0].startswith("sep=")


def _split_off_number(line: Row) -> Row:
    """`3 ride bike`, `3: ride bike` and `ride bike 3`."""
    text = line.cells[0]
    match = re.fullmatch(r"(\d+)(?:\s*[:=]\s*|[.)]?\s+(?:- )?)(.+)", text) or re.fullmatch(r"(.+)[\s:=](\d+)", text)
    return Row(line.line, [_unquoted(cell.strip(" :=")) for cell in match.groups()]) if match else line


def _has_number(row: Row) -> bool:
    return len(row.cells) > 1 and any(map(whole_number, row.cells))


def _is_numbered(rows: list[Row]) -> bool:
    """Titles and a header may come first, and a bare name may hold a number, so most rows decide."""
    numbered = sum(map(_has_number, rows))
    return 2 * numbered > len(rows) or (numbered > 1 and all(map(_has_number, rows[-numbered:])))


def _are_numbered_names(rows: list[Row]) -> bool:
    """Such as `phase 1` and `phase 2`, where the number is part of the name."""
    last = [row.cells for row in rows if _has_number(row) and not whole_number(row.cells[0])]
    return any(len(set(column)) < len(column) for column in zip(*last, strict=True))


def _has_header(rows: list[Row]) -> bool:
    return any(len(row.cells) > 1 and _is_header(row) for row in rows[:_MOST_TITLE_ROWS])


def _is_header(row: Row) -> bool:
    return not _has_number(row) and any(heading_key(cell) in _NAME_HEADINGS for cell in row.cells)


def _from_columns(path: Path, rows: list[Row], separator: str) -> dict[str, str]:
    table = _below_titles(path, rows, separator)
    columns = range(max((len(row.cells) for row in table.rows), default=0))
    numeric = [column for column in columns if 2 * sum(map(_is_number, table.column(column))) > len(table.rows)]
    texts = [column for column in columns if column not in numeric and any(table.column(column))]
    name_column = _choose(table, texts, _NAME_HEADINGS, "names")
    # Under a header, a later column of numbers may as well count each class's videos.
    numeric = [column for column in numeric if column == 0 or not table.header or _could_number(table, column)]
    number_column = _choose(table, numeric, _NUMBER_HEADINGS, "numbers") if numeric else None

    names: dict[str, str] = {}
    for position, row in enumerate(table.rows):
        number = str(position) if number_column is None else whole_number(row.cell(number_column))
        name = row.cell(name_column)
        if number is None or not name or "\n" in name:
            raise table.error(row, f"expected a class's number and its name. {_REMEDY}")
        if names.setdefault(number, name) != name:
            raise table.error(row, f"{number} is both {names[number]!r} and {name!r}. Keep one.")
    if separator == " " and _are_counted(list(names.values())):
        raise table.error(table.rows[0], f"there is a number on both sides of each name. {_REMEDY}")
    return names


def _below_titles(path: Path, rows: list[Row], separator: str) -> Table:
    top = rows[: _MOST_TITLE_ROWS + 1]
    header = next((row for row in top if len(row.cells) > 1 and _is_header(row)), None)
    if header and not any(map(_has_number, top[: top.index(header)])):
        return Table.below(header, rows, path, separator)
    # A title may hold a year or a version.
    is_class = [_has_number(row) for row in rows]
    first = next((index for index in range(len(top)) if all(is_class[index : index + 2])), 0)
    header = next((row for row in rows[:first][::-1] if len(row.cells) > 1 and not _has_number(row)), None)
    return Table(path, header.cells if header else [], rows[first:], separator)


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[\d.,%-]+", cell))


def _could_number(table: Table, column: int) -> bool:
    if column < len(table.header) and table.headings[column] in _NUMBER_HEADINGS:
        return True
    numbers = sorted(int(whole_number(cell) or -1) for cell in table.column(column))
    return numbers[0] in (0, 1) and numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def _are_counted(names: list[str]) -> bool:
    """Whether the names end in a further column, as in `0 wave 120`, and not in numbers that tell them apart."""
    parts = [name.rpartition(" ") for name in names]
    stems = {stem for stem, _, end in parts if stem and end.isdecimal()}
    return len(stems) == len(names) > 1


def _choose(table: Table, columns: list[int], known: Sequence[str], what: str) -> int:
    headed = {heading: column for column, heading in enumerate(table.headings) if column in columns}
    chosen = next(([headed[heading]] for heading in known if heading in headed), columns)
    if len(chosen) != 1:
        raise UniteError(
            f"{table.path}: cannot tell which column holds the classes' {what}. "
            "Give it a header row with `id` and `name`, and quote any name that contains the separator."
        )
    return chosen[0]


def _from_lines(path: Path, lines: list[Row], used: Collection[int]) -> dict[str, str]:
    """Bare names, numbered from 0."""
    names = [_unquoted(line.cells[0].rstrip(",;").strip()) for line in lines]
    if not names:
        raise UniteError(f"{path} names no classes. {_REMEDY}")
    _require_one_name_each(path, lines, names)
    titles = _count_titles(path, names, [line.line for line in lines], used)
    return {str(number): name for number, name in enumerate(names[titles:])}


def _require_one_name_each(path: Path, lines: list[Row], names: list[str]) -> None:
    unquoted = [re.sub(r'".*?"', "", line.cells[0].rstrip(",;")) for line in lines]
    if any(2 * sum(separator in line for line in unquoted) > len(lines) for separator in _SEPARATORS):
        raise UniteError(
            f"{path} has several columns and no header. Head the names' column `name`, "
            "and quote any name that contains the separator."
        )
    if 2 * sum(bool(re.match(r"\d+[,;\s]", name)) for name in names) > len(names):
        raise UniteError(f"{path} has each number and its name in one cell. {_REMEDY}")
    for line, name in zip(lines, names, strict=True):
        if name.startswith('"') and name.count('"') % 2:
            raise UniteError(f"{path}, line {line.line}: a name runs over several lines. Is a quote left open?")
        if whole_number(name):
            raise UniteError(f"{path}, line {line.line}: the number {name} has no name. {_REMEDY}")


def _count_titles(path: Path, names: list[str], line_numbers: list[int], used: Collection[int]) -> int:
    """How many of the first lines are no class."""
    spare = len(names) - 1 - max(used, default=-1)
    if 0 in used and spare <= 0:  # the list needs every line
        return int(heading_key(names[0]) in _NAME_HEADINGS and "name" in heading_key(names[0]))
    gaps = [index for index, (this, following) in enumerate(pairwise(line_numbers)) if following > this + 1]

    def is_title(index: int) -> bool:
        is_set_apart = gaps == [index] and index + 2 < len(names)
        return is_set_apart or names[index].endswith(":") or bool(_TITLE_WORDS & set(words_of(names[index])))

    top = range(min(_MOST_TITLE_ROWS, len(names)))
    for index in reversed(top):
        if heading_key(names[index]) in _NAME_HEADINGS and (index == 0 or is_title(index) or is_title(index - 1)):
            return index + 1
    has_room_for_titles = len(used) == len(names) - spare > 0 and spare in top
    if has_room_for_titles and is_title(spare - 1):
        return spare
    if has_room_for_titles or is_title(0):
        raise UniteError(
            f"{path} has more lines than the list has classes, so {names[0]!r} could be class 0 or a title. "
            "Put a line that says `name` right above the first class, or write `NUMBER NAME` on each line."
        )
    return 0


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"').strip() if re.fullmatch(r"\".+\"|'.+'", name) else name


def _from_json(path: Path, text: str) -> dict[str, str]:
    """A list of names, or an object from numbers to names or from names to numbers."""
    content = parse_json(path, text)
    pairs = content.items() if isinstance(content, dict) else enumerate(content) if isinstance(content, list) else []
    rows = [Row(number, [str(key), str(value)]) for number, (key, value) in enumerate(pairs, start=1)]
    if not rows or not all(_has_number(row) and not row.cells[1].startswith(("[", "{")) for row in rows):
        raise UniteError(f'{path} is neither a list of names nor an object such as {{"wave": 0}}. {_REMEDY}')
    return _from_columns(path, rows, ",")
