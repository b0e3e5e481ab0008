"""Class names: matching them across sets, and reading them from a file."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from unite_sdk.datasets.class_files import read_numbered_names
from unite_sdk.datasets.numerals import whole_number
from unite_sdk.errors import UniteError
from unite_sdk.video.identity import natural_order


def class_key(name: str) -> str:
    """The same for `Kick Ball`, `kick_ball` and `KickBall`, however a file system stores accents."""
    return re.sub(r"(?<=\D)[\s_-]+|[\s_-]+(?=\D)", "", unicodedata.normalize("NFKC", name).casefold().rstrip("."))


def distinct_classes(labels: Iterable[str]) -> list[str]:
    """One name per class, in natural order, spelt as it first appears."""
    spellings: dict[str, str] = {}
    for label in labels:
        spellings.setdefault(class_key(label), label)
    return [spellings[key] for key in sorted(spellings, key=natural_order)]


def class_indices(labels: Iterable[str], classes: Sequence[str], aliases: Mapping[str, str]) -> list[int]:
    """Each label's position in `classes`. `aliases` maps the numbers that lists use to class names."""
    positions = {class_key(name): index for index, name in enumerate(classes)}
    indices = []
    for label in labels:
        key = class_key(aliases.get(label, label))
        if key not in positions:
            raise UniteError(f"{label!r} is not a class of the model. Its classes are: {', '.join(classes)}.")
        indices.append(positions[key])
    return indices


def read_class_names(path: Path, labels: Iterable[str]) -> dict[str, str]:
    """Names for numeric labels, from lines of `NUMBER NAME`, or from bare names numbered from 0."""
    numbers = {label: whole_number(label) for label in labels}
    names = read_numbered_names(path, {int(number) for number in numbers.values() if number})
    names |= {label: names[number] for label, number in numbers.items() if number in names}  # such as 007
    known = {class_key(name) for name in names.values()}
    for label in numbers:
        if label not in names and class_key(label) not in known:
            raise UniteError(
                f"{path} has no name for the label {label!r}. Bare names are numbered from 0; "
                "to number them otherwise, write `NUMBER NAME` on each line."
            )
    return names
