"""Turn what a user names, a folder or a list file, into videos."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from os.path import realpath
from pathlib import Path

from unite_sdk.errors import UniteError
from unite_sdk.video.classes import class_key
from unite_sdk.video.folders import videos_in_class_folders, videos_in_tree
from unite_sdk.video.identity import VIDEO_SUFFIXES, Video
from unite_sdk.video.lists import read_list

StrPath = str | PathLike[str]
Labelled = tuple[list[Video], list[str]]
LIST_SUFFIXES = frozenset({".csv", ".list", ".lst", ".tsv", ".txt"})


def find_videos(place: StrPath) -> list[Video]:
    """The videos of a folder tree, a list or a single file. No name or column is read as a label."""
    path = _existing(place)
    if path.is_dir():
        videos = videos_in_tree(path)
    elif path.suffix.lower() in LIST_SUFFIXES:
        videos = [video for video, _ in read_list(path, labelled=False)]
    else:
        videos = [Video(path)]
    _require_some(path, videos)
    return videos


def find_labelled(place: StrPath) -> Labelled:
    """The videos of a folder of class folders or of a list, and their labels."""
    path = _existing(place)
    if not path.is_dir() and path.suffix.lower() in VIDEO_SUFFIXES:
        raise UniteError(f"{path} is one video with no label. Name a folder of class folders, or a list file.")
    pairs = videos_in_class_folders(path) if path.is_dir() else read_list(path, labelled=True)
    videos = [video for video, _ in pairs]
    _require_some(path, videos)
    return videos, [label for _, label in pairs]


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
    if not path.exists():
        raise UniteError(f"{path} does not exist. Check the path.")
    return path


def _require_some(path: Path, videos: list[Video]) -> None:
    if not videos:
        raise UniteError(f"No videos in {path}. Recognised endings: {' '.join(sorted(VIDEO_SUFFIXES))}.")
    if path.is_file() and not any(video.path.exists() for video in videos):
        raise UniteError(
            f"None of the videos in {path} exists; the first is {videos[0].path}. "
            "Paths in a list are absolute, or relative to the list's folder."
        )
