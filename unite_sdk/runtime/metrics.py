"""Accuracy figures. All are in percent."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unite_sdk.datasets.actions import Heads, head_slices


@dataclass(frozen=True)
class Evaluation:
    videos: int
    """How many were scored."""
    unreadable: int
    top1: float
    top5: float | None
    """None with five classes or fewer."""
    mean_class: float
    per_class: dict[str, float]
    """Recall, for the classes that have videos."""
    confusion: dict[str, dict[str, int]]
    """By true class, then by predicted class."""
    mean_views: float


@dataclass(frozen=True)
class ActionEvaluation:
    """Of a model with verbs and nouns. Each dictionary has `top1` and `top5`."""

    videos: int
    unreadable: int
    verb: dict[str, float]
    noun: dict[str, float]
    action: dict[str, float]


def summarise_actions(
    probabilities: np.ndarray, labels: np.ndarray, classes: Heads, unreadable: int
) -> ActionEvaluation:
    """As the EPIC-KITCHENS evaluator: actions are pairs, ranked by the product of their probabilities."""
    heads = [probabilities[:, part] for part in head_slices(classes).values()]
    best = [np.argsort(-scores, axis=1, kind="stable")[:, :5] for scores in heads]
    verb_hits, noun_hits = (ranking == truth[:, None] for ranking, truth in zip(best, labels.T, strict=True))
    verbs, nouns = (np.take_along_axis(scores, ranking, axis=1) for scores, ranking in zip(heads, best, strict=True))
    # The five best pairs are among the pairs of the five best.
    pairs = np.argsort(-(verbs[:, :, None] * nouns[:, None]).reshape(len(labels), -1), axis=1, kind="stable")
    pair_hits = np.take_along_axis((verb_hits[:, :, None] & noun_hits[:, None]).reshape(len(labels), -1), pairs, axis=1)
    verb, noun, action = (
        {f"top{k}": float(100 * hits[:, :k].any(axis=1).mean()) for k in (1, 5)}
        for hits in (verb_hits, noun_hits, pair_hits)
    )
    return ActionEvaluation(len(labels), unreadable, verb, noun, action)


def summarise(
    probabilities: np.ndarray,
    labels: Sequence[int],
    classes: Sequence[str],
    unreadable: int,
    mean_views: float,
) -> Evaluation:
    truth, ranking = np.asarray(labels), np.argsort(-probabilities, axis=1, kind="stable")
    counts = np.zeros((len(classes), len(classes)), dtype=int)
    np.add.at(counts, (truth, ranking[:, 0]), 1)
    present = np.unique(truth).tolist()
    recall = {classes[index]: float(100 * counts[index, index] / counts[index].sum()) for index in present}
    return Evaluation(
        videos=len(truth),
        unreadable=unreadable,
        top1=float(100 * counts.trace() / len(truth)),
        top5=float(100 * (ranking[:, :5] == truth[:, None]).any(axis=1).mean()) if len(classes) > 5 else None,
        mean_class=float(np.mean(list(recall.values()))),
        per_class=recall,
        confusion={classes[index]: dict(zip(classes, counts[index].tolist(), strict=True)) for index in present},
        mean_views=mean_views,
    )
