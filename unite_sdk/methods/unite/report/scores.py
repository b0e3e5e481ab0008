"""What the answers on labelled videos show. Accuracies are in percent."""

from collections import Counter
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from unite_sdk.methods.finish import margin_of_error
from unite_sdk.runtime.comparison import PairedTest
from unite_sdk.runtime.metrics import Evaluation, summarise
from unite_sdk.video.identity import Video

CANDIDATES = {"quick": "quick", "finetuned": "finetune"}
"""The yardsticks that the run could have kept, and their checkpoints."""
_ENOUGH_UNSEEN = 20
_TITLES = {
    "start": "the model that it started from",
    "source_only": "the same network without adapting",
    "quick": "the quick model",
    "finetuned": "the model before self-training",
    "zero_shot": "zero-shot CLIP",
}
_BASELINES = ("start", "source_only", "finetuned", "zero_shot")  # the first that a run has stands for "before"


class Seen(str, Enum):
    """What the run saw of a test video."""

    NEVER = "unseen"
    UNLABELLED = "unlabelled"
    LABELLED = "labelled"


@dataclass(frozen=True)
class Answers:
    """Several models on the same videos."""

    classes: list[str]
    videos: list[Video]
    labels: np.ndarray
    seen: list[Seen]
    probabilities: dict[str, np.ndarray]
    """`[videos, classes]` by model."""
    kept_as: str | None
    """The other name of the `adapted` model, if it is `quick` or `finetuned`."""
    unreadable: dict[Video, str]
    mean_views: float

    def evaluation(self, model: str) -> Evaluation:
        labels = self.labels.tolist()
        return summarise(self.probabilities[model], labels, self.classes, len(self.unreadable), self.mean_views)

    def hits(self, model: str) -> np.ndarray:
        return self.probabilities[model].argmax(axis=1) == self.labels

    def among(self, *groups: Seen) -> "Answers":
        places = [place for place, group in enumerate(self.seen) if group in groups]
        return replace(
            self,
            videos=[self.videos[place] for place in places],
            labels=self.labels[places],
            seen=[self.seen[place] for place in places],
            probabilities={model: rows[places] for model, rows in self.probabilities.items()},
        )

    def judged(self) -> "Answers":
        """The videos that say most about new footage. Too few unseen ones are joined by the unlabelled."""
        if self.seen.count(Seen.NEVER) >= _ENOUGH_UNSEEN:
            return self.among(Seen.NEVER)
        fair = self.among(Seen.NEVER, Seen.UNLABELLED)
        return fair if fair.videos else self


@dataclass(frozen=True)
class Group:
    videos: int
    top1: float
    margin: float
    judged: bool


@dataclass(frozen=True)
class Yardstick:
    title: str
    top1: float
    mean_class: float
    gained: int
    """Videos that the adapted model gets right, and this one does not."""
    lost: int
    p_value: float
    relation: str | None
    """Whether the adapted model is `better` or `worse`. None if chance could explain it."""


@dataclass(frozen=True)
class ClassScore:
    name: str
    videos: int
    right: int
    recall: float
    baseline_recall: float
    taken_for: dict[str, int]
    """Commonest first."""


@dataclass(frozen=True)
class Scores:
    """All but `groups` are of the judged videos."""

    groups: dict[str, Group]
    videos: int
    top1: float
    mean_class: float
    baseline: str
    yardsticks: dict[str, Yardstick]
    classes: list[ClassScore]
    """Worst first."""
    untested: list[str]

    @classmethod
    def of(cls, answers: Answers) -> "Scores":
        others = answers.probabilities.keys() - {answers.kept_as}
        titles = {name: title for name, title in _TITLES.items() if name in others}
        baseline = next(name for name in _BASELINES if name in titles)
        judged = answers.judged()
        commonest = np.bincount(judged.labels).argmax()
        titles["commonest"] = f'always answering "{answers.classes[commonest]}"'
        constant = np.eye(len(answers.classes))[np.full_like(judged.labels, commonest)]
        judged = replace(judged, probabilities=judged.probabilities | {"commonest": constant})
        adapted = judged.evaluation("adapted")
        return cls(
            groups={
                seen.value: _group(answers.among(seen), seen in judged.seen) for seen in Seen if seen in answers.seen
            },
            videos=adapted.videos,
            top1=adapted.top1,
            mean_class=adapted.mean_class,
            baseline=baseline,
            yardsticks={name: _yardstick(judged, name, title) for name, title in titles.items()},
            classes=_by_class(adapted, judged.evaluation(baseline)),
            untested=[name for name in answers.classes if name not in adapted.per_class],
        )


def _group(answers: Answers, is_judged: bool) -> Group:
    result = answers.evaluation("adapted")
    return Group(result.videos, result.top1, margin_of_error(result.top1, result.videos), is_judged)


def _yardstick(answers: Answers, name: str, title: str) -> Yardstick:
    result = answers.evaluation(name)
    test = PairedTest.of(answers.hits("adapted"), answers.hits(name))
    return Yardstick(title, result.top1, result.mean_class, test.gained, test.lost, test.p_value, test.relation)


def _by_class(adapted: Evaluation, baseline: Evaluation) -> list[ClassScore]:
    scores = []
    for name, counts in adapted.confusion.items():
        mistakes = Counter({other: count for other, count in counts.items() if count and other != name})
        recalls = adapted.per_class[name], baseline.per_class[name]
        scores.append(ClassScore(name, sum(counts.values()), counts[name], *recalls, dict(mistakes.most_common())))
    return sorted(scores, key=lambda score: (score.recall, -score.videos))
