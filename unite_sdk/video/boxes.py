"""Read hand boxes: for pictures, to train a detector, or for the frames of videos, to do without one."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path

from unite_sdk.errors import UniteError
from unite_sdk.video.identity import Video
from unite_sdk.video.lists import read_text
from unite_sdk.video.snippets import FrameBoxes

Box = tuple[float, ...]
"""Left, top, right and bottom, in pixels."""
VideoBoxes = dict[Path, FrameBoxes]

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_PATH_HEADINGS = ("path", "filename", "file", "image")


def read_picture_boxes(path: Path) -> dict[Path, list[Box]]:
    """From a CSV or a COCO file. Pictures are found relative to it, or in `images/` beside it."""
    named = _coco(path) if path.suffix.lower() == ".json" else ((name, box) for _, name, _, box in _rows(path))
    pictures: dict[Path, list[Box]] = {}
    for name, box in named:
        places = [path.parent / folder / name for folder in ("", "images")]
        if not (picture := next((place for place in places if place.is_file()), None)):
            raise UniteError(f"{path} names {name}, which is neither beside it nor in images/ there.")
        pictures.setdefault(picture, []).extend([box] if box else [])
    if not any(pictures.values()):
        raise UniteError(f"{path} holds no boxes.")
    return pictures


def read_video_boxes(path: Path) -> VideoBoxes:
    """From a CSV with `path` and `frame` (from 0) columns. A row with no corners says that the frame has no hand."""
    named: dict[str, dict[int, list[Box]]] = {}
    for where, name, row, box in _rows(path):
        if not (frame := row.get("frame", "").removesuffix(".0")).isdecimal():  # as pandas writes whole numbers
            raise UniteError(f"{where}: a `frame` column must give the frame's number, counted from 0.")
        named.setdefault(name, {}).setdefault(int(frame), []).extend([box] if box else [])
    return {(path.parent / name).resolve(): frames for name, frames in named.items()}


def boxes_of(video: Video, boxes: VideoBoxes | None) -> FrameBoxes | None:
    return (boxes or {}).get(video.path.resolve())


def _rows(path: Path) -> Iterator[tuple[str, str, dict[str, str], Box | None]]:
    text = read_text(path)
    header = re.search(r"[xy]_?m(?:in|ax)[\" ]*([,;\t])[\" ]*[xy]_?m(?:in|ax)", text, re.IGNORECASE)
    reader = csv.reader(io.StringIO(text), delimiter=header[1] if header else ",")
    each_row = ([cell.strip().lower().replace("_", "") for cell in cells] for cells in reader)
    headings = next((cells for cells in each_row if set(_CORNERS) <= set(cells)), [])  # title rows may come first
    column = next((name for name in _PATH_HEADINGS if name in headings), None)
    if not column:
        raise UniteError(f"{path} needs a header row that names path, {', '.join(_CORNERS)}.")
    for cells in (cells for cells in reader if "".join(cells).strip()):
        where, row = f"{path}, line {reader.line_num}", dict(zip(headings, map(str.strip, cells), strict=False))
        if any(cells[len(headings) :]):
            raise UniteError(f"{where}: more cells than the header has. Quote any cell that contains the separator.")
        corners = [row.get(corner, "") for corner in _CORNERS]
        yield where, row.get(column, "").replace("\\", "/"), row, _box(corners, where) if any(corners) else None


def _coco(path: Path) -> Iterator[tuple[str, Box | None]]:
    try:
        content = json.loads(read_text(path))
        names = {image["id"]: image["file_name"] for image in content["images"]}
        yield from ((name, None) for name in names.values())
        for annotation in content["annotations"]:
            left, top, width, height = annotation["bbox"]
            yield names[annotation["image_id"]], _box([left, top, left + width, top + height], str(path))
    except (ValueError, KeyError, TypeError) as error:
        raise UniteError(f"{path} is not a COCO file with `images` and `annotations`: {error!r}.") from None


def _box(corners: list[str] | list[float], where: str) -> Box:
    try:
        left, top, right, bottom = box = tuple(float(str(corner).replace(",", ".")) for corner in corners)
    except ValueError:
        raise UniteError(f"{where}: {corners} are not four numbers.") from None
    if not (all(map(math.isfinite, box)) and left < right and top < bottom) or max(box) <= 1:
        raise UniteError(f"{where}: {box} is not xmin, ymin, xmax and ymax in pixels.")
    return box
