"""Turn what a user names, a folder or a list file, into videos."""

from os import PathLike
from pathlib import Path

from unite_sdk.errors import UniteError
from unite_sdk.video.folders import videos_in_class_folders, videos_in_tree
from unite_sdk.video.identity import VIDEO_SUFFIXES, Video
from unite_sdk.video.lists import read_list

StrPath = str | PathLike[str]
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


def find_labelled(place: StrPath) -> tuple[list[Video], list[str]]:
    """The videos of a folder of class folders or of a list, and their labels."""
    path = _existing(place)
    if not path.is_dir() and path.suffix.lower() in VIDEO_SUFFIXES:
        raise UniteError(f"{path} is one video with no label. Name a folder of class folders, or a list file.")
    pairs = videos_in_class_folders(path) if path.is_dir() else read_list(path, labelled=True)
    videos = [video for video, _ in pairs]
    _require_some(path, videos)
    return videos, [label for _, label in pairs]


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
