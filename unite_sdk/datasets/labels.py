"""Lists of labelled target clips, as `unite label` writes them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os.path import abspath, realpath
from pathlib import Path

from unite_sdk.common.cells import ENCODING, csv_line
from unite_sdk.common.files import StrPath, replacing
from unite_sdk.common.progress import say
from unite_sdk.datasets.classes import class_key
from unite_sdk.datasets.discovery import Labelled, find_labelled
from unite_sdk.errors import UniteError
from unite_sdk.video.identity import Video

NONE_OF_THESE = "none of these"
CHOSEN_LIST = "labels.csv"
RANDOM_LIST = "random.csv"
_NONE_KEY = class_key(NONE_OF_THESE)


def is_none(label: str, classes: Iterable[str]) -> bool:
    """Unless the model has a class of that very name."""
    return class_key(label) == _NONE_KEY and _NONE_KEY not in map(class_key, classes)


def canonical(video: Video) -> Video:
    """The same however a list spells the clip: through a link, or as `0,end`."""
    return replace(video, path=Path(realpath(video.path)), start=video.start or None)


def read_labels(place: StrPath) -> dict[Video, str]:
    return {replace(video, start=video.start or None): name for video, name in zip(*find_labelled(place), strict=True)}


def find_scored(place: StrPath, classes: Sequence[str], background: str | None) -> Labelled:
    """Clips that show none of the classes count as the `background`. If there is none, no answer could be right."""
    videos, names = find_labelled(place)
    kept = [(video, background if is_none(name, classes) else name) for video, name in zip(videos, names, strict=True)]
    scored = [(video, name) for video, name in kept if name]
    if not scored:
        raise UniteError(f'Every clip in {place} is "{NONE_OF_THESE}". Give those to `unite evaluate --negatives`.')
    if left_out := len(videos) - len(scored):
        say(f'{left_out} clips of {place} are "{NONE_OF_THESE}", and are not scored.')
    return [video for video, _ in scored], [name for _, name in scored]


def list_content(labels: Mapping[Video, str]) -> bytes:
    """A `box` column is there only if a clip has one."""
    columns = 5 if any(video.box for video in labels) else 4
    rows: list[Sequence[object]] = [("path", "start", "end", "label", "box")]
    for video, label in labels.items():
        box = " ".join(map(str, video.box or ()))
        rows.append((abspath(video.path), video.start or 0, video.end or "end", label, box))
    return "".join(csv_line(row[:columns]) for row in rows).encode(ENCODING, "replace")


def write_labels(path: Path, labels: Mapping[Video, str]) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(list_content(labels))


def sharing_footage(videos: Iterable[Video], others: Iterable[Video]) -> list[Video]:
    """Those `videos` that show part of one of the `others`, be it in a copy of the file."""
    by_content: dict[str, list[Video]] = {}
    for other in others:
        by_content.setdefault(_content(other), []).append(other)
    return [video for video in videos if any(_meet(video, other) for other in by_content.get(_content(video), []))]


def _content(video: Video) -> str:
    try:
        return Video(video.path).digest()
    except OSError:  # it is reported when it is decoded
        return str(video.path)


def _meet(first: Video, second: Video) -> bool:
    ends = [video.end for video in (first, second) if video.end]
    if ends and min(ends) <= max(first.start or 0, second.start or 0):
        return False
    return not (first.box and second.box) or first.box.overlap(second.box) > 0
