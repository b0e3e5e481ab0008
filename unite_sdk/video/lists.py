"""Read list files: a video per row, with an optional label and optional start and end times."""

import csv
import io
import re
from dataclasses import dataclass
from os.path import exists, isdir  # unlike Path's, these answer False for text that is no valid path
from pathlib import Path

from unite_sdk.errors import UniteError
from unite_sdk.video.identity import VIDEO_SUFFIXES, Video, numbered_frames

MAX_LIST_BYTES = 256 << 20
_HEADINGS = {
    "path": {"path", "video", "file", "filename", "filepath", "videopath", "clip"},
    "label": {"label", "class", "classname", "action", "category"},
    "verb": {"verb"},
    "noun": {"noun"},
    "start": {"start", "starttime", "timestart", "startseconds"},
    "end": {"end", "endtime", "timeend", "endseconds", "stop"},
}
_TIME = re.compile(r"(\d+:){0,2}\d+([.,]\d+)?([eE][+-]0?\d)?")
_SUFFIX = "|".join(re.escape(suffix) for suffix in VIDEO_SUFFIXES)
_SPACED_PATH = re.compile(rf"((?:\d+\s+){{2}})?([^\"].*(?:{_SUFFIX}))(\s.*)?", re.IGNORECASE)
_SAMPLE_ROWS = 50


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def read_list(path: Path, labelled: bool, label_column: str = "label") -> list[tuple[Video, str]]:
    """The list's videos and labels. Unless `labelled`, labels are not read and come back empty."""
    rows = _split_rows(path, read_text(path))
    columns, rows = _columns_from_header(path, rows) or (_columns_from_content(path, rows), rows)
    if labelled and label_column not in columns:
        raise UniteError(f"{path} has no label column. Give it a header row, such as `path,label`.")

    labels: dict[Video, str] = {}
    for row in rows:
        where = f"{path}, line {row.line}"
        name, label = row.cell(columns["path"]), row.cell(columns[label_column]) if labelled else ""
        if not name or (labelled and not label):
            raise UniteError(f"{where}: the {'label' if name else 'path'} is missing. Add it, or remove the row.")
        if "\n" in name + label:
            raise UniteError(f"{where}: a cell runs over several lines. Is a quote left open?")
        label = re.sub(r"^(\d+)\.0$", r"\1", label)  # as pandas writes whole numbers
        start, end = (parse_seconds(row.cell(columns.get(edge)), where) for edge in ("start", "end"))
        if end is not None and end <= (start or 0):
            raise UniteError(f"{where}: the clip ends at {end:g} s, which is not after its start.")
        video = Video(_locate(path, name), start, end)
        if labels.setdefault(video, label) != label:
            raise UniteError(f"{where}: {name} is labelled both {labels[video]!r} and {label!r}. Keep one.")
    return list(labels.items())


def has_columns(path: Path, *headings: str) -> bool:
    """Whether one of the first rows holds all of these, whatever their case and punctuation."""
    if path.suffix.lower() in VIDEO_SUFFIXES:
        return False
    lines = read_text(path).lower().replace("_", "").split("\n", _SAMPLE_ROWS)[:_SAMPLE_ROWS]
    return any(set(headings) <= set(re.split(r'[\s,;|"]+', line)) for line in lines)


def read_text(path: Path) -> str:
    if not path.is_file():
        raise UniteError(f"{path} is not a file. Check the path.")
    if path.stat().st_size > MAX_LIST_BYTES:
        raise UniteError(f"{path} is larger than the {MAX_LIST_BYTES >> 20} MiB that a list may be. Is it a list?")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UniteError(f'{path} is not UTF-8 text. Save it as UTF-8 (in Excel, "CSV UTF-8").') from None


def _locate(list_path: Path, name: str) -> Path:
    return list_path.parent / name.replace("\\", "/")


def _names_video(list_path: Path, cell: str) -> bool:
    place = _locate(list_path, cell)
    return place.suffix.lower() in VIDEO_SUFFIXES or bool(cell and isdir(place) and numbered_frames(place))


def _split_rows(path: Path, text: str) -> list[Row]:
    """Split on the separator that most often sets a video apart from other cells."""

    def fit(separator: str) -> tuple[int, int, int]:
        sample = _rows(path, text[: _SAMPLE_ROWS * 1000], separator)[:_SAMPLE_ROWS]
        videos = [(row, cell) for row in sample for cell in row.cells if _names_video(path, cell)]
        present = sum(exists(_locate(path, cell)) for _, cell in videos)
        return present, sum(len(row.cells) > 1 for row, _ in videos), sum(len(row.cells) > 1 for row in sample)

    return _rows(path, text, max("\t;,| ", key=fit))


def _rows(path: Path, text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    lines, rows = text.split("\n"), []
    try:
        for cells in reader:
            if separator == " " and (match := _SPACED_PATH.fullmatch(lines[reader.line_num - 1].strip())):
                before, name, after = match.groups(default="")
                cells = [*before.split(), name, *(after.split() if re.search(r"\s\d", after) else [after])]
            cells = [cell.strip() for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            if cells and not re.match(r"#(\s|$)|sep=", cells[0]):
                rows.append(Row(reader.line_num, cells))
    except csv.Error as error:
        raise UniteError(f"{path}, line {reader.line_num}: {error}. Is a quote left open?") from None
    return rows


def _columns_from_header(path: Path, rows: list[Row]) -> tuple[dict[str, int], list[Row]] | None:
    """The columns that a header names, and the rows below it. Title rows may stand above it."""
    for position, row in enumerate(rows[:_SAMPLE_ROWS]):
        if any(_names_video(path, cell) for cell in row.cells):
            break
        headings = [re.sub(r"\(.*\)|[^a-z]", "", cell.lower()) for cell in row.cells]
        columns = {}
        for field, names in _HEADINGS.items():
            matches = [index for index, heading in enumerate(headings) if heading in names]
            exact = [index for index in matches if headings[index] == field]
            if len(exact or matches) > 1:
                raise UniteError(f"{path}, line {row.line}: several columns could be the {field}. Keep one.")
            if matches:
                columns[field] = (exact or matches)[0]
        if "path" in columns:
            body = [other for other in rows[position + 1 :] if other.cells != row.cells]
            for other in body:
                if len(other.cells) > len(row.cells):
                    raise UniteError(
                        f"{path}, line {other.line}: more cells than the header has. "
                        "Quote any cell that contains the separator."
                    )
            return columns, body
    return None


def _columns_from_content(path: Path, rows: list[Row]) -> dict[str, int]:
    """Recognise the layouts that published lists use. Anything else needs a header."""
    if not rows:
        raise UniteError(f"{path} lists no videos.")
    first = rows[0]
    video = next((index for index, cell in enumerate(first.cells) if _names_video(path, cell)), None)
    width = max(len(row.cells) for row in rows)

    def are_times(*columns: int) -> bool:
        return all(_TIME.fullmatch(row.cell(column)) for row in rows for column in columns)

    match (video, width):
        case (0, 1):
            return {"path": 0}
        case (0, 2):
            return {"path": 0, "label": 1}
        case (1, 2):
            return {"label": 0, "path": 1}
        case (2, 3) if are_times(0):  # Daily-DA and Sports-DA: index, label, path
            return {"label": 1, "path": 2}
        case (0, 3) if are_times(1) and _locate(path, first.cells[0]).is_dir():  # MMAction2: folder, count, label
            return {"path": 0, "label": 2}
        case (0, 4) if are_times(1, 2) and not are_times(3):
            return {"path": 0, "start": 1, "end": 2, "label": 3}
        case (0, 4) if are_times(2, 3) and not are_times(1):
            return {"path": 0, "label": 1, "start": 2, "end": 3}
    odd = next(row for row in rows if video is None or len(row.cells) == width)
    raise UniteError(
        f"{path}, line {odd.line}: cannot tell what the columns of {odd.cells} are. "
        "Give the list a header row that names them: path, label, and optionally start and end."
    )


def parse_seconds(cell: str, where: str) -> float | None:
    if not cell:
        return None
    if not _TIME.fullmatch(cell) or re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):  # 1,234 has two readings
        raise UniteError(f"{where}: {cell!r} is not a time. Write seconds (75.5) or h:mm:ss (0:01:15.5).")
    parts = cell.replace(",", ".").split(":")
    return sum(float(part) * 60**power for power, part in enumerate(reversed(parts)))
