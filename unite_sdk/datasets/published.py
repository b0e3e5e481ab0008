"""The lists that public data sets and labelling tools come with. Each becomes a table of path, label and times."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote

from unite_sdk.common.progress import say
from unite_sdk.datasets.class_files import read_numbered_names
from unite_sdk.datasets.columns import field_column
from unite_sdk.datasets.numerals import whole_number
from unite_sdk.datasets.places import Locator
from unite_sdk.datasets.tables import Row, Table
from unite_sdk.datasets.text import read_text
from unite_sdk.errors import UniteError

Split = Literal["train", "test"]

_HMDB_FILE = re.compile(r"(.+)_test_split(\d)\.txt")
_HMDB_FLAGS = {"train": "1", "test": "2"}
_FOLDER_OR_LABEL = re.compile(r"/|\s([3-9]|\d\d+)\s*$", re.MULTILINE)  # of an ordinary list that has such a name
_UCF_FILE = re.compile(r"(train|test)list\d\d\.txt")
_LABEL_STUDIO_PLACE = re.compile(r"/data/(?:upload/\d+/|local-files/\?d=)(.+)")


def hmdb_files(path: Path) -> list[Path]:
    """`path` if it is one of HMDB51's lists, or of a folder of them those of the first split."""
    files = sorted(path.glob("*_test_split[0-9].txt")) if path.is_dir() else [path]
    splits = {file: match[2] for file in files if (match := _HMDB_FILE.fullmatch(file.name))}
    first = [file for file, number in splits.items() if number == min(splits.values())]
    return [] if any(_FOLDER_OR_LABEL.search(read_text(file)) for file in first) else first


def read_hmdb(path: Path, split: Split | None, locator: Locator) -> Table:
    """A file per class, in which a flag after each video says whether it is for training, testing or neither."""
    files = hmdb_files(path)
    entries = []
    for file in files:
        for number, line in enumerate(read_text(file).split("\n"), start=1):
            name, _, flag = " ".join(line.split()).rpartition(" ")
            if flag and not (name and flag in ("0", "1", "2")):
                raise UniteError(f"{file}, line {number}: HMDB51's lists hold a video and then 0, 1 or 2. Correct it.")
            if flag and (split is None or flag == _HMDB_FLAGS[split]):
                entries.append([name, file.name.rpartition("_test_split")[0]])
    if split:
        say(f"Taking the {len(entries)} {split} videos of HMDB51's split {files[0].stem[-1]} from {path}.")
    in_classes = [[f"{label}/{name}", label] for name, label in entries]
    return _table(path, ["path", "label"], _best_spelling(locator, in_classes, entries))


def read_json_list(path: Path, content: Any, labelled: bool, locator: Locator) -> Table:
    try:
        if isinstance(content, dict):
            return _activitynet(path, content["database"], labelled, locator)
        if all("template" in entry for entry in content):
            return _something_something(path, content)
        header = list(dict.fromkeys(key for entry in content for key in entry))
        return _table(path, header, ([entry.get(key) for key in header] for entry in content))
    except (AttributeError, KeyError, TypeError, ValueError):
        raise UniteError(
            f"{path} is JSON, but not ActivityNet's, Something-Something's or a list of objects with `path` and "
            "`label`. Convert it to a CSV file with the columns path, label, and optionally start and end."
        ) from None


def with_local_names(table: Table, locator: Locator) -> Table:
    """Lists that name their videos, or their classes, in a way of their own. Others come back as they are."""
    if {"youtubeid", "timestart", "timeend"} <= set(table.headings):
        return _kinetics(table, locator)
    if _UCF_FILE.fullmatch(table.path.name) and table.header in (["path"], ["path", "label"]):
        return _ucf101(table)
    column = field_column(table, "path")
    if column is not None and _LABEL_STUDIO_PLACE.fullmatch(table.rows[0].cell(column)):
        return _label_studio(table, column, locator)
    return table


def _activitynet(path: Path, database: dict[str, Any], labelled: bool, locator: Locator) -> Table:
    entries = [[name] for name in database]
    if labelled:
        events = [(name, event) for name, video in database.items() for event in video.get("annotations", [])]
        # The published file has a few segments of no length.
        entries = [[name, event["label"], *event["segment"]] for name, event in events if len({*event["segment"]}) > 1]
    if len(subsets := {str(database[name].get("subset")) for name, *_ in entries}) > 1:
        say(f"{path} holds the subsets {', '.join(sorted(subsets))}, and all of them are used.")
    prefixed = [[f"v_{name}", *rest] for name, *rest in entries]
    return _table(path, ["path", "label", "start", "end"], _best_spelling(locator, prefixed, entries))


def _something_something(path: Path, content: list[dict[str, Any]]) -> Table:
    """The class is the `template`. The `label` names one video's own objects."""
    return _table(path, ["path", "label"], ([entry["id"], re.sub(r"[][]", "", entry["template"])] for entry in content))


def _kinetics(table: Table, locator: Locator) -> Table:
    """The times are those in the YouTube video. A clip that has them in its name is already cut."""

    def clip(record: dict[str, str]) -> str:
        start, end = ((whole_number(record[edge]) or record[edge]).zfill(6) for edge in ("timestart", "timeend"))
        return f"{record['youtubeid']}_{start}_{end}"

    rows = [Row(row.line, [clip(record), record.get("label", "")]) for row, record in table.records()]
    uncut = table.column(table.headings.index("youtubeid"))
    if not locator.finds([row.cells[0] for row in rows]) and locator.finds(uncut):
        return table
    return replace(table, header=["path", "label"] if "label" in table.headings else ["path"], rows=rows)


def _ucf101(table: Table) -> Table:
    """The training lists number their classes in `classInd.txt`. The test lists only have the class folders."""
    index = table.path.with_name("classInd.txt")
    names = read_numbered_names(index) if index.is_file() else {}
    labels = (names.get(row.cell(1), row.cell(1)) or Path(row.cell(0)).parent.name for row in table.rows)
    rows = [Row(row.line, [row.cell(0), label]) for row, label in zip(table.rows, labels, strict=True)]
    return replace(table, header=["path", "label"], rows=rows)


def _label_studio(table: Table, column: int, locator: Locator) -> Table:
    """The paths are its server's, and an upload's name has gained a random prefix."""
    served = [unquote(_LABEL_STUDIO_PLACE.sub(r"\1", name)) for name in table.column(column)]
    original = [re.sub(r"^[0-9a-f]{8}-", "", name) for name in served]
    names = next(filter(locator.finds, [table.column(column), served, original]), served)
    cells = ([*row.cells[:column], name, *row.cells[column + 1 :]] for row, name in zip(table.rows, names, strict=True))
    return replace(table, rows=[Row(row.line, new) for row, new in zip(table.rows, cells, strict=True)])


def _best_spelling(locator: Locator, *spellings: list[list[Any]]) -> list[list[Any]]:
    """The first version of the entries whose videos are there."""
    return next((entries for entries in spellings if locator.finds([name for name, *_ in entries])), spellings[0])


def _table(path: Path, header: list[str], entries: Iterable[Sequence[Any]]) -> Table:
    cells = (["" if value is None else str(value).strip() for value in entry] for entry in entries)
    return Table(path, header, [Row(*numbered) for numbered in enumerate(cells, start=1)], row_word="entry")
