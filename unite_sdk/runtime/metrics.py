"""Accuracy figures. All are in percent."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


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
