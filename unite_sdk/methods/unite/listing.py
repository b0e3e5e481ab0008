"""A run's videos and classes, before anything is decoded."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

from unite_sdk.common.files import StrPath
from unite_sdk.common.progress import say
from unite_sdk.datasets.classes import class_indices, class_key, distinct_classes, read_class_names
from unite_sdk.datasets.discovery import find_labelled, find_videos, merge_labelled
from unite_sdk.datasets.labels import is_none, read_labels
from unite_sdk.errors import UniteError, UsageError
from unite_sdk.methods.unite.config import FootageSettings
from unite_sdk.methods.unite.places import Places
from unite_sdk.methods.unite.prompts import names_no_action
from unite_sdk.methods.unite.start import Start
from unite_sdk.video.identity import Video

_FEWEST_OF_A_NEW_CLASS = 3


@dataclass(frozen=True)
class Listing:
    classes: list[str]
    aliases: dict[str, str]
    source: list[Video]
    labels: list[int]
    target: list[Video]
    negatives: list[Video] = field(default_factory=list)
    """Footage in which none of the actions happens."""
    given: dict[Video, int | None] = field(default_factory=dict)
    """The clips of `--labels`, and their classes. None is "none of these"."""
    start: Start | None = None

    @classmethod
    def of(cls, places: Places, start: Start | None, class_names: StrPath | None) -> "Listing":
        if places.source and places.target:
            listing = cls.find(places.source, places.target, class_names)
            listing = listing._after(start) if start else listing
        else:
            assert start is not None
            listing = cls.continuing(start, find_videos(places.target, "train") if places.target else [])
        listing = replace(listing, negatives=find_videos(places.negatives) if places.negatives else [])
        return listing._with_labels(places.labels, class_names) if places.labels else listing

    @classmethod
    def find(
        cls,
        source: StrPath | Sequence[StrPath],
        target: StrPath,
        class_names: StrPath | None = None,
        negatives: StrPath | None = None,
    ) -> "Listing":
        """`source` is one place, or several whose videos are merged and whose classes are matched by name."""
        places = [source] if isinstance(source, str | PathLike) else list(source)
        if not places:
            raise UsageError("The source is an empty list. Name at least one folder or list file.")
        sets = [find_labelled(place, "train") for place in places]
        labels = dict.fromkeys(label for _, labels in sets for label in labels)
        aliases = read_class_names(Path(class_names).expanduser(), labels) if class_names else {}
        videos, names = merge_labelled(places, sets, aliases)
        classes = distinct_classes(names)
        if len(classes) < 2:
            raise UniteError(
                f"{' with '.join(map(str, places))} has one class, {classes[0]!r}, and a classifier needs at least "
                "two. Give each class its own folder or label."
            )
        ordinary = find_videos(negatives) if negatives else []
        return cls(classes, aliases, videos, class_indices(names, classes, {}), find_videos(target, "train"), ordinary)

    @classmethod
    def continuing(cls, start: Start, target: list[Video]) -> "Listing":
        return cls(start.manifest.classes, start.manifest.class_aliases, [], [], target, start=start)

    @property
    def known(self) -> int:
        """How many classes, from the first on, the source or the start has. The rest are only in `given`."""
        return len(self.start.manifest.classes) if self.start and not self.source else max(self.labels) + 1

    def backgrounds(self, settings: FootageSettings) -> list[int]:
        """The classes that are never events."""
        if settings.background is not None:
            return class_indices([settings.background], self.classes, self.aliases)
        found = [index for index, name in enumerate(self.classes) if names_no_action(name)]
        return found if settings.find_background and len(found) < len(self.classes) else []

    def _after(self, start: Start) -> "Listing":
        """With the start's classes first, and in its order."""
        old = start.manifest.classes
        aliases = start.manifest.class_aliases | self.aliases
        names = [aliases.get(name, name) for name in self.classes]
        if missing := _others(old, names):
            raise UniteError(
                f"The source lacks the model's class {', '.join(missing)}. Add videos of it, or give these ones with "
                "`--labels` if they are from the target's camera."
            )
        classes = old + _others(names, old)
        positions = class_indices(names, classes, {})
        labels = [positions[label] for label in self.labels]
        return replace(self, classes=classes, aliases=aliases, labels=labels, start=start)

    def _with_labels(self, place: Path, class_names: StrPath | None) -> "Listing":
        listed = read_labels(place)
        aliases = self.aliases
        if class_names and not self.source:
            numbers = [label for label in listed.values() if label.isdecimal()]
            aliases = aliases | read_class_names(Path(class_names).expanduser(), numbers)
        names = {
            video: aliases.get(label, label) for video, label in listed.items() if not is_none(label, self.classes)
        }
        counts = Counter(map(class_key, names.values()))
        added = _others(distinct_classes(names.values()), self.classes)
        for name in added:
            if (count := counts[class_key(name)]) < _FEWEST_OF_A_NEW_CLASS:
                raise UniteError(
                    f"{place}: {name!r} is not a class of the model, which has {', '.join(self.classes)}. Correct it, "
                    f"or to add it as a class, label at least {_FEWEST_OF_A_NEW_CLASS} clips of it, and better 10."
                )
            say(f"Adding the class {name!r} from {count} clips.")
        classes = self.classes + added
        indices = dict(zip(names, class_indices(names.values(), classes, {}), strict=True))
        return replace(self, classes=classes, aliases=aliases, given={video: indices.get(video) for video in listed})


def _others(names: Sequence[str], classes: Sequence[str]) -> list[str]:
    keys = set(map(class_key, classes))
    return [name for name in names if class_key(name) not in keys]
