"""Find videos in folder trees, and say what else was there."""

import os
from collections import Counter
from pathlib import Path

from unite_sdk.datasets.splits import find_splits, shared_subfolders
from unite_sdk.datasets.text import decode
from unite_sdk.errors import UniteError
from unite_sdk.video.identity import IMAGE_SUFFIXES, VIDEO_SUFFIXES, Video, is_clutter, numbered_frames

_SYSTEM_FILES = {"thumbs.db", "desktop.ini"}
_MOST_KINDS = 6


def videos_in_tree(root: Path) -> list[Video]:
    """Every video under `root`, in name order. Links are followed, and each folder is visited once."""
    passed_over: list[Path] = []
    videos = _walk(root, set(), passed_over)
    _mention(root, passed_over)
    return videos


def videos_in_class_folders(root: Path) -> list[tuple[Video, str]]:
    """Every video under `root`, with the name of the top-level folder that holds it."""
    folders, loose, passed_over = _entries(root)
    if loose:
        raise UniteError(
            f"{loose[0]} is in no class folder. Labelled videos go in {root / 'CLASS'}/, "
            "or in a list file with a `path,label` row for each."
        )
    visited = {folder.resolve() for folder in [root, *folders]}
    found = {folder: _walk(folder, visited - {folder.resolve()}, passed_over) for folder in folders}
    classes = {folder: videos for folder, videos in found.items() if videos}
    _require_classes(root, classes)
    _mention(root, passed_over)
    if classes and (empty := [folder.name for folder in folders if folder not in classes]):
        _say(f"These folders of {root} hold no videos, so they are not classes: {', '.join(empty)}.")
    names = {folder: _class_name(folder) for folder in classes}
    return [(video, names[folder]) for folder, videos in classes.items() for video in videos]


def _require_classes(root: Path, classes: dict[Path, list[Video]]) -> None:
    depth = len(root.parts) + 1
    inner = {
        folder.name: {name for video in videos for name in video.path.parts[depth:-1][:1]}
        for folder, videos in classes.items()
    }
    if splits := find_splits(inner):
        raise UniteError(
            f"{root} holds the splits {', '.join(splits)}, not classes. Name one split, such as {root / splits[0]}. "
            "If they really are classes, use a list file."
        )
    if len(shared := shared_subfolders(inner)) > 1:
        _say(
            f"The classes are the folders of {root}, though each holds {', '.join(shared[:_MOST_KINDS])}. "
            f"If those are the classes, name {next(iter(classes))} instead."
        )


def _class_name(folder: Path) -> str:
    """An archive made on Windows can leave a name in its code page, which no manifest or prompt can hold."""
    if folder.name.isprintable():
        return folder.name
    if not (name := decode(os.fsencode(folder.name))):
        raise UniteError(f"The name of {folder} is not UTF-8, so it cannot name a class. Rename the folder.")
    return name


def _entries(folder: Path) -> tuple[list[Path], list[Path], list[Path]]:
    """The sub-folders, the video files and the other files. A broken link counts as a file, so that it is reported."""
    folders, videos, others = [], [], []
    for path in sorted(folder.iterdir()):
        if is_clutter(path.name) or path.name.lower() in _SYSTEM_FILES:
            continue
        if path.is_dir():
            if not folder.resolve().is_relative_to(path.resolve()):  # a link upwards would take in the neighbours
                folders.append(path)
        elif path.suffix.lower() in VIDEO_SUFFIXES:
            videos.append(path)
        else:
            others.append(path)
    return folders, videos, others


def _walk(folder: Path, visited: set[Path], passed_over: list[Path]) -> list[Video]:
    if folder.resolve() in visited:
        return []
    visited.add(folder.resolve())
    folders, files, others = _entries(folder)
    videos = [Video(path) for path in files]
    for child in folders:
        videos += _walk(child, visited, passed_over)
    if not videos and (frames := set(numbered_frames(folder))):
        videos = [Video(folder)]
        others = [path for path in others if path not in frames and not _is_flow(path)]
    passed_over += others
    return videos


def _is_flow(path: Path) -> bool:
    return path.name.startswith("flow_") and path.suffix.lower() in IMAGE_SUFFIXES


def _mention(root: Path, passed_over: list[Path]) -> None:
    if not passed_over:
        return
    kinds = Counter(path.suffix.lower() or "with no ending" for path in passed_over)
    counts = [f"{count} {kind}" for kind, count in kinds.most_common(_MOST_KINDS)]
    if rest := sum(count for _, count in kinds.most_common()[_MOST_KINDS:]):
        counts.append(f"{rest} others")
    _say(f"Passed over files in {root} that are not videos by their endings: {', '.join(counts)}.")


def _say(message: str) -> None:
    from unite_sdk.common.progress import say  # the decoders' processes import this module, and must start fast

    say(message)
