"""Find videos in folder trees."""

from collections.abc import Iterator
from pathlib import Path

from unite_sdk.errors import UniteError
from unite_sdk.video.identity import VIDEO_SUFFIXES, Video, is_clutter, numbered_frames

_SPLIT_NAMES = {"train", "training", "val", "valid", "validation", "test", "testing", "eval"}


def videos_in_tree(root: Path) -> list[Video]:
    """Every video under `root`, in name order. Links are followed, and each folder is visited once."""
    return list(_walk(root, visited=set()))


def videos_in_class_folders(root: Path) -> list[tuple[Video, str]]:
    """Every video under `root`, with the name of the top-level folder that holds it."""
    folders, loose = _entries(root)
    visited = {folder.resolve() for folder in [root, *folders]}
    found = {folder.name: list(_walk(folder, visited - {folder.resolve()})) for folder in folders}
    names = [name for name, videos in found.items() if videos]
    if loose:
        raise UniteError(
            f"{loose[0]} is in no class folder. Labelled videos go in {root / 'CLASS'}/, "
            "or in a list file with a `path,label` row for each."
        )
    if names and {name.lower() for name in names} <= _SPLIT_NAMES:
        raise UniteError(
            f"{root} holds the splits {', '.join(names)}, not classes. Name one split, such as {root / names[0]}."
        )
    return [(video, name) for name in names for video in found[name]]


def _entries(folder: Path) -> tuple[list[Path], list[Path]]:
    """The sub-folders and the video files. A broken link counts as a file, so that it gets reported."""
    folders, files = [], []
    for path in sorted(folder.iterdir()):
        if is_clutter(path.name):
            continue
        if path.is_dir():
            if not folder.resolve().is_relative_to(path.resolve()):  # a link upwards would take in the neighbours
                folders.append(path)
        elif path.suffix.lower() in VIDEO_SUFFIXES:
            files.append(path)
    return folders, files


def _walk(folder: Path, visited: set[Path]) -> Iterator[Video]:
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    folders, files = _entries(folder)
    videos = [Video(path) for path in files]
    for child in folders:
        videos += _walk(child, visited)
    if not videos and numbered_frames(folder):
        videos = [Video(folder)]
    yield from videos
