"""Two models on the same labelled clips. Accuracies are in percent."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unite_sdk.common.progress import say, track
from unite_sdk.datasets.classes import class_indices, class_key
from unite_sdk.errors import UniteError
from unite_sdk.runtime.classifier import Classifier, Prediction
from unite_sdk.runtime.manifest import WEIGHTS, ModelFolder, graph_name
from unite_sdk.runtime.probes import probe
from unite_sdk.video.identity import Video

_SIGNIFICANT = 0.05


@dataclass(frozen=True)
class Contender:
    top1: float
    per_class: dict[str, float]
    """Recall. A class that the model lacks has none."""
    megabytes: float
    """Of the file that ran."""
    videos_per_second: float


@dataclass(frozen=True)
class Change:
    path: str
    label: str
    model: str
    against: str


@dataclass(frozen=True)
class Comparison:
    videos: int
    unreadable: int
    counts: dict[str, int]
    """Videos by class."""
    model: Contender
    against: Contender
    gained: int
    """Videos that only `model` gets right."""
    lost: int
    p_value: float
    changed: list[Change]

    @property
    def verdict(self) -> str:
        counts = f"It alone gets {self.gained} videos right, and the other alone {self.lost} (p = {self.p_value:.2g})"
        if relation := PairedTest(self.gained, self.lost).relation:
            return f"The model is {relation} than the other. {counts}"
        return f"These {self.videos} videos do not show that the model differs from the other. {counts}"


@dataclass(frozen=True)
class PairedTest:
    """Whether a model differs from another, by the videos that only one of them gets right."""

    gained: int
    lost: int

    @classmethod
    def of(cls, hits: np.ndarray, others: np.ndarray) -> "PairedTest":
        return cls(int((hits & ~others).sum()), int((others & ~hits).sum()))

    @property
    def p_value(self) -> float:
        return mcnemar(self.gained, self.lost)

    @property
    def relation(self) -> str | None:
        """`better`, `worse`, or None if chance could explain it."""
        if self.p_value >= _SIGNIFICANT:
            return None
        return "better" if self.gained > self.lost else "worse"


def mcnemar(gained: int, lost: int) -> float:
    """The exact, two-sided chance of so uneven a split between two equally good models."""
    tail, ways = 0, 1
    for count in range(min(gained, lost) + 1):
        tail += ways
        ways = ways * (gained + lost - count) // (count + 1)
    return min(2 * tail / 2 ** (gained + lost), 1)


def compare(
    pair: Sequence[tuple[ModelFolder, Classifier]], videos: Sequence[Video], names: Sequence[str], fast: bool
) -> Comparison:
    """Classes are matched by name, and either model may have some that the other lacks."""
    first, second = (classifier.manifest for _, classifier in pair)
    spellings = {class_key(name): name for name in [*second.classes, *first.classes]}
    classes = list(spellings.values())
    labels = [classes[index] for index in class_indices(names, classes, second.class_aliases | first.class_aliases)]
    timed = [_timed(classifier, videos, fast) for _, classifier in pair]

    def named(answer: Prediction) -> str:
        return spellings[class_key(max(answer.probabilities, key=answer.probabilities.__getitem__))]

    rows = []
    for video, label, mine, theirs in zip(videos, labels, timed[0][0], timed[1][0], strict=True):
        if error := mine.error or theirs.error:
            say(f"Not scored: {video}: {error}")
        else:
            rows.append(Change(str(video), label, named(mine), named(theirs)))
    if not rows:
        raise UniteError(f"None of the {len(videos)} labelled videos could be read.")
    by_class = {name: members for name in sorted(classes) if (members := [row for row in rows if row.label == name])}

    def contender(index: int, side: str) -> Contender:
        def accuracy(some: list[Change]) -> float:
            return 100 * sum(getattr(row, side) == row.label for row in some) / len(some)

        recall = {name: accuracy(members) for name, members in by_class.items()}
        return Contender(accuracy(rows), recall, _megabytes(*pair[index]), len(videos) / timed[index][1])

    changed = [row for row in rows if row.model != row.against]
    gained = sum(row.model == row.label for row in changed)
    lost = sum(row.against == row.label for row in changed)
    return Comparison(
        videos=len(rows),
        unreadable=len(videos) - len(rows),
        counts={name: len(members) for name, members in by_class.items()},
        model=contender(0, "model"),
        against=contender(1, "against"),
        gained=gained,
        lost=lost,
        p_value=mcnemar(gained, lost),
        changed=changed,
    )


def _timed(classifier: Classifier, videos: Sequence[Video], fast: bool) -> tuple[list[Prediction], float]:
    probe(classifier.run.backend, classifier.manifest)  # the first call is slow
    started = time.perf_counter()
    answers = list(track(classifier.predict(videos, fast), "Evaluating", len(videos)))
    return answers, time.perf_counter() - started


def _megabytes(folder: ModelFolder, classifier: Classifier) -> float:
    backend = classifier.run.backend
    graph = graph_name(backend.precision)
    name = graph if backend.name != "torch" and folder.has(graph) else WEIGHTS
    return (folder.path / name).stat().st_size / 1e6 if folder.has(name) else 0.0
