"""Tell how a text list is laid out: its separator, its header, or without one the order of its columns."""

import re
from collections.abc import Callable
from pathlib import Path

from unite_sdk.datasets.columns import fields_named
from unite_sdk.datasets.places import Locator, has_ending
from unite_sdk.datasets.tables import SAMPLE_ROWS, SEPARATORS, Row, Table, sample_of, split_rows
from unite_sdk.datasets.times import as_time
from unite_sdk.errors import UniteError
from unite_sdk.video.identity import VIDEO_SUFFIXES

_SUFFIX = "|".join(map(re.escape, VIDEO_SUFFIXES))
_ENDING = re.compile(rf"(?:{_SUFFIX})\b", re.IGNORECASE)
_SPACED_PATH = re.compile(rf"((?:\d+\s+){{2}})?([^\"#].*(?:{_SUFFIX}))(\s.*)?", re.IGNORECASE)


def read_layout(path: Path, text: str, locator: Locator) -> Table:
    """The list as a table. One with no header is given the header that it implies."""
    sample = sample_of(text)
    names_video = has_ending if _ENDING.search(sample) else locator.is_beside

    def fit(separator: str) -> tuple[int, int, int]:
        """The best separator most often sets a video apart from other cells."""
        rows = _split(path, sample, separator)[:SAMPLE_ROWS]
        videos = [(row, cell) for row in rows for cell in row.cells if names_video(cell)]
        present = sum(locator.is_beside(cell) for _, cell in videos)
        return present, len(videos) > 0, sum(len(row.cells) > 1 for row in [row for row, _ in videos] or rows)

    separator = max(SEPARATORS, key=fit)
    rows = _split(path, text, separator)
    if header := _find_header(rows[:SAMPLE_ROWS], separator, lambda cell: has_ending(cell) or names_video(cell)):
        return Table.below(header, rows, path, separator)
    rows = [row for row in rows if not row.is_comment]
    if not rows:
        raise UniteError(f"{path} lists no videos.")
    rows = _without_titles(rows, locator)
    return Table(path, _implied_header(path, rows, locator), rows, separator)


def video_column(rows: list[Row], locator: Locator) -> int | None:
    """The first column whose cells are videos."""
    columns = range(len(rows[0].cells))
    for holds_videos in (
        lambda column: has_ending(rows[0].cells[column]),
        lambda column: locator.is_beside(rows[0].cells[column]),
        lambda column: locator.finds([row.cell(column) for row in rows]),
    ):
        if (found := next(filter(holds_videos, columns), None)) is not None:
            return found
    return None


def _split(path: Path, text: str, separator: str) -> list[Row]:
    rows = split_rows(path, text, separator)
    if separator != " ":
        return rows
    lines = text.split("\n")
    return [_with_spaced_path(row, lines[row.line - 1]) for row in rows]


def _with_spaced_path(row: Row, line: str) -> Row:
    """Published lists separate by spaces and do not quote the spaces in their paths."""
    if (len(row.cells) == 2 and has_ending(row.cells[0])) or not (match := _SPACED_PATH.fullmatch(line.strip())):
        return row
    before, name, after = match.groups(default="")
    cells = [*before.split(), name, *(after.split() if re.search(r"\s\d", after) else [after.strip().strip('"')])]
    return Row(row.line, list(filter(None, cells)))


def _find_header(rows: list[Row], separator: str, names_video: Callable[[str], bool]) -> Row | None:
    """Of the rows above the first video, the one that names the most fields. The others are titles."""
    first_video = next((index for index, row in enumerate(rows) if any(map(names_video, row.cells))), None)
    width = max((len(row.cells) for row in rows if not row.is_comment), default=0)
    best, most = None, 1
    for index, row in enumerate(rows[:first_video]):
        # NumPy writes its header as a comment.
        cells = row.cells[1:] if separator == " " and row.is_comment else row.cells
        fields = fields_named(cells)
        if row.is_comment and (len(cells) < width or len(fields) < 2 or (separator == " " and len(cells) > width)):
            continue
        # One known word could be a title, or among videos that are elsewhere a label.
        is_sure = len(fields) > 1 or (len(cells) >= width and (first_video is not None or index == 0))
        if fields & {"path", "label"} and is_sure and len(fields) >= most and not (best and best.cells == cells):
            best, most = Row(row.line, cells), len(fields)
    return best


def _without_titles(rows: list[Row], locator: Locator) -> list[Row]:
    """Lines of prose above the first video."""
    for index, row in enumerate(rows[:SAMPLE_ROWS]):
        if any(map(has_ending, row.cells)):
            return rows[index:]
        if len(row.cells) > 1 or locator.is_beside(row.cells[0]):
            break
    return rows


def _implied_header(path: Path, rows: list[Row], locator: Locator) -> list[str]:
    """Recognise the layouts that published lists use. Anything else needs a header."""
    video = video_column(rows, locator)
    width = max(len(row.cells) for row in rows)

    def are_times(*columns: int) -> bool:
        return all(as_time(row.cell(column)) is not None for row in rows for column in columns)

    match (video, width):
        case (0, 1):
            return ["path"]
        case (0, 2):
            return ["path", "label"]
        case (1, 2):
            return ["label", "path"]
        case (2, 3) if are_times(0):  # Daily-DA and Sports-DA: index, label, path
            return ["", "label", "path"]
        case (0, 3) if are_times(1) and locator.is_frame_folder(rows[0].cells[0]):  # MMAction2: folder, count, label
            return ["path", "", "label"]
        case (0, 4) if are_times(1, 2) and not are_times(3):
            return ["path", "start", "end", "label"]
        case (0, 4) if are_times(2, 3) and not are_times(1):
            return ["path", "label", "start", "end"]
    odd = next(row for row in rows if video is None or len(row.cells) == width)
    missing = ", and find no video of these names beside the list or near it" if video is None else ""
    raise UniteError(
        f"{path}, line {odd.line}: cannot tell what the columns of {str(odd.cells)[:200]} are{missing}. "
        "Give the list a header row that names them: path, label, and optionally start and end."
    )
