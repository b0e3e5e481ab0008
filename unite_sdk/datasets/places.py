"""Find the videos that a list names: beside it, without their endings, or in a folder nearby."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from os.path import exists, isdir  # unlike Path's, these answer False for text that is no valid path
from pathlib import Path

from unite_sdk.common.progress import say
from unite_sdk.datasets.tables import SAMPLE_ROWS, heading_key, words_of
from unite_sdk.errors import UniteError
from unite_sdk.video.identity import VIDEO_SUFFIXES, is_clutter, numbered_frames

Search = Callable[[str], list[Path]]
"""The videos that a name could mean."""

_ENDINGS = tuple(VIDEO_SUFFIXES)
_ANNOTATION_FOLDER = re.compile(r"anno|label|list|split|meta|csv|json", re.IGNORECASE)
_ABSOLUTE = re.compile(r"/|[a-z][a-z0-9]*:/", re.IGNORECASE)
_SEARCH_DEPTH = 4
_SEARCH_ENTRIES = 1_000_000


def has_ending(name: str) -> bool:
    return name.lower().endswith(_ENDINGS)


class Locator:
    """For the names in one list. It reads a folder only when a name needs that, and then once."""

    def __init__(self, list_path: Path) -> None:
        self._list = list_path
        self._folder = list_path.parent
        self._stems = cache(_videos_by_stem)
        self._trees = cache(_tree_by_name)

    def as_written(self, name: str) -> Path:
        return self._folder / _plain(name)

    def is_beside(self, name: str) -> bool:
        """Whether the name, as written or with an ending added, is a video."""
        return bool(self._under(self._folder, _plain(name)))

    def is_frame_folder(self, name: str) -> bool:
        places = (place for search in self._searches() for place in search(_plain(name)))
        return not has_ending(name) and isdir(next(places, ""))

    def finds(self, names: Sequence[str]) -> bool:
        """Whether most of these are videos, beside the list or near it."""
        return any(_finds_most(search, names) for search in self._searches())

    def locate(self, names: Sequence[str], labels: Sequence[str]) -> list[Path]:
        """A path for each name. One that is not found keeps its own, to be reported as unreadable."""
        places = [self._beside(name) for name in names]
        if any(map(_is_video, places)):
            return places
        if not (search := next((search for search in self._searches() if _finds_most(search, names)), None)):
            remedy = "Download them first." if "://" in names[0] else "Correct them, or move the list to its videos."
            raise UniteError(
                f"None of the videos in {self._list} exists where it says, and no folder nearby holds most of them. "
                f"The first is {places[0]}. Paths in a list are absolute, or relative to the list's folder. {remedy}"
            )
        found = [self._choose(name, label, search(_plain(name))) for name, label in zip(names, labels, strict=True)]
        folder = os.path.commonpath([place.parent.absolute() for place in found if place])
        say(f"The videos of {self._list} are not where it says, so those of the same names in {folder} are used.")
        return [place or missing for place, missing in zip(found, places, strict=True)]

    def _beside(self, name: str) -> Path:
        if has_ending(name) or exists(self.as_written(name)):
            return self.as_written(name)
        return self._choose(name, "", self._under(self._folder, _plain(name))) or self.as_written(name)

    def _searches(self) -> Iterator[Search]:
        """The nearest first. Neighbouring folders may be other sets, unless the list's own only holds annotations."""
        folder = Path(os.path.abspath(self._folder))
        yield partial(self._under, self._folder)
        yield self._moved
        yield partial(self._within, self._folder)
        yield partial(self._under, folder.parent)
        yield partial(self._under, Path())
        while _ANNOTATION_FOLDER.search(folder.name):
            folder = folder.parent
            yield partial(self._within, folder)

    def _under(self, root: Path, name: str) -> list[Path]:
        place = root / name
        if name and _is_video(place):
            return [place]
        return [] if has_ending(name) else self._stems(place.parent).get(place.name, [])

    def _moved(self, name: str) -> list[Path]:
        """For a list that was copied here with its videos: the longest end of an absolute path that exists."""
        parts = name.split("/") if _ABSOLUTE.match(name) else []
        ends = ("/".join(parts[first:]).lstrip("/") for first in range(1, len(parts)))
        return next(filter(None, (self._under(self._folder, end) for end in ends)), [])

    def _within(self, root: Path, name: str) -> list[Path]:
        ending = "/" + name.removeprefix("./")
        paths = self._trees(root).get(ending.rpartition("/")[2], [])
        matches = (Path(path) for path in paths if path.endswith(ending) or os.path.splitext(path)[0].endswith(ending))
        return list(filter(_is_video, matches))

    def _choose(self, name: str, label: str, places: list[Path]) -> Path | None:
        """Of namesakes, the one in a folder named after the list, such as `train`, and after its label."""
        if len(places) > 1:
            shared = len(Path(os.path.commonpath(places)).parts)
            for hints in ({heading_key(self._list.stem), *words_of(self._list.stem)}, {heading_key(label)}):
                hinted = [place for place in places if hints & set(map(heading_key, place.parts[shared:-1]))]
                places = hinted or places
            if len(set(map(os.path.realpath, places))) > 1:
                raise UniteError(
                    f"{self._list} names {name}, which could be {places[0]} or {places[-1]}. "
                    "Write each video's whole path, relative to the list's folder."
                )
        return places[0] if places else None


def _plain(name: str) -> str:
    name = name.replace("\\", "/")
    return os.path.expanduser(name) if name.startswith("~/") else name


def _is_video(place: Path) -> bool:
    return bool(numbered_frames(place)) if isdir(place) else exists(place)


def _finds_most(search: Search, names: Sequence[str]) -> bool:
    """A few namesakes are chance."""
    sample = names[:: len(names) // SAMPLE_ROWS + 1]
    return 2 * sum(bool(search(_plain(name))) for name in sample) > len(sample)


def _videos_by_stem(folder: Path) -> dict[str, list[Path]]:
    stems: dict[str, list[Path]] = {}
    for entry in _entries(folder):
        if has_ending(entry.name):
            stems.setdefault(entry.name.rpartition(".")[0], []).append(folder / entry.name)
    return stems


def _tree_by_name(root: Path) -> dict[str, list[str]]:
    """The paths of the folders and videos under `root`, by name, and the videos' also by stem."""
    paths: dict[str, list[str]] = {}
    for entry in islice(_shallowest_first(root), _SEARCH_ENTRIES):
        if has_ending(entry.name):
            paths.setdefault(entry.name.rpartition(".")[0], []).append(entry.path)
        if has_ending(entry.name) or _is_folder(entry):
            paths.setdefault(entry.name, []).append(entry.path)
    return paths


def _shallowest_first(root: Path) -> Iterator[os.DirEntry[str]]:
    folders = deque([(str(root), 1)])
    while folders:
        folder, depth = folders.popleft()
        for entry in _entries(folder):
            yield entry
            if depth < _SEARCH_DEPTH and _is_folder(entry):
                folders.append((entry.path, depth + 1))


def _entries(folder: Path | str) -> list[os.DirEntry[str]]:
    with suppress(OSError, ValueError), os.scandir(folder) as entries:
        return sorted((entry for entry in entries if not is_clutter(entry.name)), key=lambda entry: entry.name)
    return []


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return isdir(entry) if entry.is_symlink() else entry.is_dir()  # `is_dir` raises for a loop of links
