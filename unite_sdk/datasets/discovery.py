"""Turn what a user names, a folder or a list file, into videos."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os.path import exists, realpath
from pathlib import Path

from unite_sdk.common.files import StrPath
from unite_sdk.datasets.classes import class_key
from unite_sdk.datasets.folders import videos_in_class_folders, videos_in_tree
from unite_sdk.datasets.lists import read_list
from unite_sdk.datasets.other_formats import is_other_format
from unite_sdk.datasets.published import Split, hmdb_files
from unite_sdk.errors import UniteError
from unite_sdk.video.identity import VIDEO_SUFFIXES, Video

Labelled = tuple[list[Video], list[str]]
LIST_SUFFIXES = frozenset({".csv", ".json", ".list", ".lst", ".tsv", ".txt"})


def find_videos(place: StrPath, split: Split | None = None) -> list[Video]:
    """The videos of a folder tree, a list or a single file. No name or column is read as a label."""
    path = _existing(place)
    if _is_folder_of_videos(path):
        return _some(path, videos_in_tree(path))
    if path.is_dir() or path.suffix.lower() in LIST_SUFFIXES or is_other_format(path):
        return [video for video, _ in read_list(path, labelled=False, split=split)]
    return [Video(path)]


def find_labelled(place: StrPath, split: Split | None = "test") -> Labelled:
    """The videos of a folder of class folders or of a list, and their labels. `split` is as in `read_list`."""
    path = _existing(place)
    if not path.is_dir() and path.suffix.lower() in VIDEO_SUFFIXES:
        raise UniteError(f"{path} is one video with no label. Name a folder of class folders, or a list file.")
    pairs = videos_in_class_folders(path) if _is_folder_of_videos(path) else read_list(path, True, split=split)
    return _some(path, [video for video, _ in pairs]), [label for _, label in pairs]


def merge_labelled(places: Sequence[StrPath], sets: Sequence[Labelled], aliases: Mapping[str, str]) -> Labelled:
    """The sets as one, with names in place of the numbers in `aliases`. A video that several hold counts once."""
    named = [[aliases.get(label, label) for label in labels] for _, labels in sets]
    if len(sets) == 1:
        return sets[0][0], named[0]
    numbered = [place for place, names in zip(places, named, strict=True) if all(map(str.isdecimal, names))]
    if 0 < len(numbered) < len(places):
        raise UniteError(f"{numbered[0]} numbers its classes, and another source names them. Add `--classes FILE`.")

    merged: dict[Video, tuple[Video, str]] = {}
    for place, (videos, _), names in zip(places, sets, named, strict=True):
        for video, name in zip(videos, names, strict=True):
            _, earlier = merged.setdefault(replace(video, path=Path(realpath(video.path))), (video, name))
            if class_key(earlier) != class_key(name):
                raise UniteError(f"{video} is labelled {name!r} in {place}, but also {earlier!r}. Keep one.")
    return [video for video, _ in merged.values()], [name for _, name in merged.values()]


def _existing(place: StrPath) -> Path:
    path = Path(place).expanduser()
    if not exists(path):
        raise UniteError(f"{path} does not exist. Check the path.")
    return path


def _is_folder_of_videos(path: Path) -> bool:
    """HMDB51's lists come as a folder too."""
    if not path.is_dir():
        return False
    return not hmdb_files(path) or any(
        each.is_dir() or each.suffix.lower() in VIDEO_SUFFIXES for each in path.iterdir()
    )


def _some(path: Path, videos: list[Video]) -> list[Video]:
    if not videos:
        raise UniteError(f"No videos in {path}. Recognised endings: {' '.join(sorted(VIDEO_SUFFIXES))}.")
    return videos
