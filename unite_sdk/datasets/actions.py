"""Clips labelled with a verb and a noun: EPIC-KITCHENS-100's annotation files, and lists with those two columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise
from os.path import exists, isfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from unite_sdk.common.files import StrPath
from unite_sdk.datasets.class_files import read_numbered_names
from unite_sdk.datasets.classes import class_indices
from unite_sdk.datasets.discovery import LIST_SUFFIXES, find_labelled, find_videos
from unite_sdk.datasets.lists import read_list
from unite_sdk.datasets.numerals import whole_number
from unite_sdk.datasets.published import Split
from unite_sdk.datasets.tables import Row, Table, find_table, heading_key
from unite_sdk.datasets.text import read_text
from unite_sdk.datasets.times import read_time
from unite_sdk.errors import UniteError
from unite_sdk.video.identity import FRAME_FOLDER_RATE, Video

Heads = dict[str, list[str]]
"""Each head's classes, by its name."""
HEADS = ("verb", "noun")
# Never inferred from a split, in which some are always missing.
_EPIC_CLASSES = {"verb": 97, "noun": 300}
_EPIC_COLUMNS = ("narration_id", "video_id", "start_timestamp", "stop_timestamp", "start_frame", "stop_frame")
_EPIC_PLACES = ("{person}/{name}", "{person}/rgb_frames/{name}", "{person}/videos/{name}.MP4", "{name}", "{name}.MP4")


@dataclass(frozen=True)
class Actions:
    videos: list[Video]
    names: list[str]
    """EPIC's narration ids; otherwise the videos' paths."""
    labels: dict[str, list[str]]
    """By head: `verb` and `noun`, or just `action`. Empty for an unlabelled set."""
    is_epic: bool = False


def find_actions(place: StrPath, labelled: bool, frames: StrPath | None = None, split: Split | None = None) -> Actions:
    """`frames` is where an EPIC annotation file's frames or videos are; by default, beside it."""
    path = Path(place).expanduser()
    text = read_text(path) if path.suffix.lower() in LIST_SUFFIXES - {".json"} and isfile(path) else ""
    if epic := find_table(path, text, lambda headings: "narrationid" in headings and len(headings) > 1):
        return _read_epic(epic, labelled, Path(frames).expanduser() if frames else path.parent)
    labels: dict[str, list[str]] = {}
    if labelled and find_table(path, text, set(HEADS).issubset):
        by_head = {head: dict(read_list(path, True, head)) for head in HEADS}
        videos = list(by_head["verb"])
        labels = {head: list(found.values()) for head, found in by_head.items()}
    elif labelled:
        videos, labels["action"] = find_labelled(path, split)
    else:
        videos = find_videos(path, split)
    return Actions(videos, list(map(str, videos)), labels)


def epic_classes(annotations: Path) -> tuple[Heads, dict[str, str]]:
    """Each head's classes and the numbers that stand for them. Names come from class lists beside or above it."""
    classes, aliases = {}, dict[str, str]()
    for head, count in _EPIC_CLASSES.items():
        files = [folder / f"EPIC_100_{head}_classes.csv" for folder in annotations.absolute().parents[:2]]
        names = {number: name for file in files if file.is_file() for number, name in read_numbered_names(file).items()}
        classes[head] = [names.get(str(number), str(number)) for number in range(count)]
        aliases |= {f"{head}/{number}": f"{head}/{name}" for number, name in enumerate(classes[head])}
    return classes, aliases


def join_heads(classes: Heads) -> list[str]:
    """A model's flat list of outputs: `verb/take`, ..., `noun/cup`, ...; or plain names for one head."""
    return [f"{head}/{name}" if len(classes) > 1 else name for head, names in classes.items() for name in names]


def head_slices(heads: Heads) -> dict[str, slice]:
    """Where each head is among `join_heads`' outputs."""
    edges = accumulate(map(len, heads.values()), initial=0)
    return {head: slice(*span) for head, span in zip(heads, pairwise(edges), strict=True)}


def action_indices(actions: Actions, heads: Heads, aliases: Mapping[str, str]) -> NDArray[np.int64]:
    """`[videos, heads]`: each label's position within its head."""
    if actions.labels.keys() != heads.keys():
        columns = ",".join(heads) if len(heads) > 1 else "label"
        raise UniteError(
            f"This model names each clip's {' and '.join(heads)}. Use a list with `path,{columns}` columns."
        )
    outputs = join_heads(heads)
    indices = []
    for head, part in head_slices(heads).items():
        labels = [f"{head}/{label}" if len(heads) > 1 else label for label in actions.labels[head]]
        indices.append(np.array(class_indices(labels, outputs, aliases)) - part.start)
    return np.array(indices).T


def _read_epic(table: Table, labelled: bool, root: Path) -> Actions:
    @cache
    def locate(name: str) -> tuple[Path, bool]:
        places = [root / pattern.format(person=name.partition("_")[0], name=name) for pattern in _EPIC_PLACES]
        place = next((place for place in places if exists(place)), places[0])
        return place, isfile(place)

    actions = Actions([], [], {head: [] for head in HEADS} if labelled else {}, is_epic=True)
    for column in [*_EPIC_COLUMNS, *(f"{head}_class" for head in actions.labels)]:
        if heading_key(column) not in table.headings:
            raise UniteError(f"{table.path} has no column {column}. Use EPIC's own file, with labels if needed.")
    for row, cells in table.records():
        place, is_video = locate(cells["videoid"])
        if is_video:
            start, end = (read_time(table, row, cells[f"{edge}timestamp"]) for edge in ("start", "stop"))
        else:  # EPIC counts frames from 1, and includes the last
            first, last = (_whole_number(table, row, cells[f"{edge}frame"]) for edge in ("start", "stop"))
            start, end = max(first - 1, 0) / FRAME_FOLDER_RATE, last / FRAME_FOLDER_RATE
        actions.videos.append(Video(place, start, end))
        actions.names.append(cells["narrationid"])
        for head, labels in actions.labels.items():
            labels.append(str(_whole_number(table, row, cells[f"{head}class"])))
    if not actions.videos:
        raise UniteError(f"{table.path} lists no videos.")
    return actions


def _whole_number(table: Table, row: Row, cell: str) -> int:
    if (number := whole_number(cell)) is None:
        raise table.error(row, f"{cell!r} is not a whole number.")
    return int(number)
