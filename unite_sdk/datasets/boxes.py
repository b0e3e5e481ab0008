"""Read hand boxes: for pictures, to train a detector, or for the frames of videos, to do without one."""

import math
from collections.abc import Iterator
from os.path import isfile, realpath
from pathlib import Path

from unite_sdk.datasets.numerals import has_decimal_commas, parse_number, whole_number
from unite_sdk.datasets.other_formats import read_annotations
from unite_sdk.datasets.tables import find_table
from unite_sdk.datasets.text import parse_json, read_text
from unite_sdk.errors import UniteError
from unite_sdk.video.identity import Video
from unite_sdk.video.snippets import FrameBoxes

Box = tuple[float, ...]
"""Left, top, right and bottom, in pixels."""
VideoBoxes = dict[Path, FrameBoxes]

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_CONVERT = "Export the boxes as COCO JSON, or as a CSV file with the columns path, xmin, ymin, xmax and ymax."
_PATH_HEADINGS = ("path", "filename", "file", "image")


def read_picture_boxes(path: Path) -> dict[Path, list[Box]]:
    """From a CSV or a COCO file. Pictures are found relative to it, or in `images/` beside it."""
    named = _coco(path) if path.suffix.lower() == ".json" else ((name, box) for _, name, _, box in _rows(path))
    pictures: dict[Path, list[Box]] = {}
    for name, box in named:
        places = [path.parent / folder / name for folder in ("", "images")]
        if not (picture := next((place for place in places if isfile(place)), None)):
            raise UniteError(f"{path} names {name}, which is neither beside it nor in images/ there.")
        pictures.setdefault(picture, []).extend([box] if box else [])
    if not any(pictures.values()):
        raise UniteError(f"{path} holds no boxes.")
    return pictures


def read_video_boxes(path: Path) -> VideoBoxes:
    """From a CSV with `path` and `frame` (from 0) columns. A row with no corners says that the frame has no hand."""
    named: dict[str, dict[int, list[Box]]] = {}
    for where, name, row, box in _rows(path):
        if not (frame := whole_number(row.get("frame", ""))):
            raise UniteError(f"{where}: a `frame` column must give the frame's number, counted from 0.")
        named.setdefault(name, {}).setdefault(int(frame), []).extend([box] if box else [])
    if not named:
        raise UniteError(f"{path} holds no boxes.")
    return {Path(realpath(path.parent / name)): frames for name, frames in named.items()}


def boxes_of(video: Video, boxes: VideoBoxes | None) -> FrameBoxes | None:
    return (boxes or {}).get(video.path.resolve())


def _rows(path: Path) -> Iterator[tuple[str, str, dict[str, str], Box | None]]:
    table = find_table(path, read_annotations(path, _CONVERT), set(_CORNERS).issubset)
    column = next((name for name in _PATH_HEADINGS if table and name in table.headings), None)
    if not table or not column:
        raise UniteError(f"{path} needs a header row that names path, {', '.join(_CORNERS)}.")
    records = table.records()
    decimal_commas = has_decimal_commas((cells[corner] for _, cells in records for corner in _CORNERS), table.separator)
    for row, cells in records:
        if not cells[column]:
            raise table.error(row, "the path is missing. Add it, or remove the row.")
        corners = [cells[corner] for corner in _CORNERS]
        try:
            box = (
                _box([parse_number(cell, decimal_commas) for cell in corners], table.where(row))
                if any(corners)
                else None
            )
        except ValueError as error:
            raise table.error(row, f"one of {corners} {error}. Write four plain numbers, such as 1234.5.") from None
        yield table.where(row), cells[column].replace("\\", "/"), cells, box


def _coco(path: Path) -> Iterator[tuple[str, Box | None]]:
    content = parse_json(path, read_text(path))
    try:
        names = {image["id"]: str(image["file_name"]) for image in content["images"]}
        yield from ((name, None) for name in names.values())
        for annotation in content["annotations"]:
            left, top, width, height = map(float, annotation["bbox"])
            yield names[annotation["image_id"]], _box([left, top, left + width, top + height], str(path))
    except (ValueError, KeyError, TypeError, OverflowError) as error:
        raise UniteError(f"{path} is not a COCO file with `images` and `annotations`: {error!r}.") from None


def _box(corners: list[float], where: str) -> Box:
    left, top, right, bottom = box = tuple(corners)
    if not (all(map(math.isfinite, box)) and left < right and top < bottom) or max(box) <= 1:
        raise UniteError(f"{where}: {box} is not xmin, ymin, xmax and ymax in pixels.")
    return box
