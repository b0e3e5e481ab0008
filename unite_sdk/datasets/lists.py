"""Read list files: a video per row, with an optional label and optional start and end times."""

import re
from pathlib import Path

from unite_sdk.common.cells import as_typed
from unite_sdk.datasets.columns import field_column
from unite_sdk.datasets.layouts import read_layout, video_column
from unite_sdk.datasets.other_formats import read_annotations
from unite_sdk.datasets.places import Locator, has_ending
from unite_sdk.datasets.published import Split, hmdb_files, read_hmdb, read_json_list, with_local_names
from unite_sdk.datasets.spans import read_spans
from unite_sdk.datasets.tables import Table
from unite_sdk.datasets.text import parse_json
from unite_sdk.errors import UniteError
from unite_sdk.video.areas import Box
from unite_sdk.video.identity import Video


def read_list(
    path: Path, labelled: bool, label_column: str = "label", split: Split | None = None
) -> list[tuple[Video, str]]:
    """The list's videos and labels. Unless `labelled`, labels are not read and come back empty.

    `split` is the part to take from a list that marks its videos for training or testing, as HMDB51's do.
    """
    hmdb = hmdb_files(path)
    locator = Locator(hmdb[0] if hmdb else path)
    if hmdb and labelled and not split:
        raise UniteError(f"{path} is HMDB51's mix of training and test videos. Use a `path,label` list for each here.")
    table = read_hmdb(path, split, locator) if hmdb else _read_table(path, labelled, locator)
    if not table.rows:
        raise UniteError(f"{path} lists no videos.")
    table = with_local_names(table, locator)

    used = {"path": _path_column(table, locator)}
    if labelled:
        used["label"] = _label_column(table, label_column)
    names = _filled_cells(table, used["path"], "path")
    labels = _labels(table, used["label"]) if labelled else [""] * len(names)
    places = locator.locate(names, labels)
    spans = read_spans(table, places, set(used.values()), labelled)

    found: dict[Video, str] = {}
    for row, place, span, box, label in zip(table.rows, places, spans, _boxes(table), labels, strict=True):
        if (earlier := found.setdefault(Video(place, *span, box), label)) != label:
            raise table.error(row, f"{row.cell(used['path'])} is labelled both {earlier!r} and {label!r}. Keep one.")
    return list(found.items())


def _read_table(path: Path, labelled: bool, locator: Locator) -> Table:
    text = read_annotations(path)
    if path.suffix.lower() == ".json":
        return read_json_list(path, parse_json(path, text), labelled, locator)
    return read_layout(path, text, locator)


def _path_column(table: Table, locator: Locator) -> int:
    """A column of file names wins over a heading that only suggests one, such as `id`."""
    column = field_column(table, "path")
    files = [index for index, cell in enumerate(table.rows[0].cells) if has_ending(cell)]
    if files and column not in files and (column is None or not locator.is_beside(table.rows[0].cell(column))):
        column = files[0] if len(files) == 1 else None
    elif column is None:
        column = video_column(table.rows, locator)
    if column is None:
        raise UniteError(f"{table.path}: cannot tell which column holds the videos. Head it `path`.")
    return column


def _label_column(table: Table, field: str) -> int:
    if (column := field_column(table, field)) is not None:
        return column
    if "narrationid" in table.headings:
        raise UniteError(f"{table.path} is an EPIC-KITCHENS file of verbs and nouns. Use `unite handcentric adapt`.")
    raise UniteError(f"{table.path} has no label column. Give it a header row, such as `path,label`.")


def _filled_cells(table: Table, column: int, field: str) -> list[str]:
    cells = table.column(column)
    for row, cell in zip(table.rows, cells, strict=True):
        if not cell:
            raise table.error(row, f"the {field} is missing. Add it, or remove the row.")
        if "\n" in cell:
            raise table.error(row, "a cell runs over several lines. Is a quote left open?")
    return cells


def _labels(table: Table, column: int) -> list[str]:
    cells = _filled_cells(table, column, "label")
    tidy = {cell: re.sub(r"^(\d+)[.,]00?$", r"\1", cell) for cell in dict.fromkeys(cells)}  # pandas writes 3 as 3.0
    if nested := next((cell for cell in tidy if re.fullmatch(r"""\{.*\}|\[["'{\d].*\]""", cell)), None):
        raise table.error(table.rows[cells.index(nested)], f"{nested[:80]} is not one label. Give each row one class.")
    return [as_typed(tidy[cell]) for cell in cells]


def _boxes(table: Table) -> list[Box | None]:
    """A `box` column counts if it is like ours: left, top, right and bottom in shares, with spaces between them."""
    cells = table.column(table.headings.index("box")) if "box" in table.headings else []
    if not any(boxes := list(map(_box, cells))):
        return [None] * len(table.rows)
    for row, cell, box in zip(table.rows, cells, boxes, strict=True):
        if cell and not box:
            raise table.error(row, f"{cell!r} is not a box. Write its left, top, right and bottom, as `0 0.2 0.5 1`.")
    return boxes


def _box(cell: str) -> Box | None:
    try:
        left, top, right, bottom = map(float, cell.split())
    except ValueError:
        return None
    return Box(left, top, right, bottom) if 0 <= left < right <= 1 and 0 <= top < bottom <= 1 else None
