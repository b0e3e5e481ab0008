"""Choose the model to keep, with no target labels."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from unite_sdk.methods.unite.stages.fusion import predicted_shares
from unite_sdk.methods.unite.stages.scoring import StudentScores
from unite_sdk.runtime.comparison import PairedTest

_COLLAPSE = 0.6
_TOLERATED_DROP = 0.05
_TOLERATED_SWING = 0.1
_ESTABLISHED = 3  # videos


@dataclass(frozen=True)
class Candidate:
    name: str
    ensemble_agreement: float
    held_out_accuracy: float | None
    effective_classes: float
    rejected: str | None


@dataclass(frozen=True)
class Selection:
    kept: str
    reason: str
    candidates: list[Candidate]


def select(scores: Mapping[str, StudentScores], enabled: bool, shares: Tensor | None = None) -> Selection:
    """`scores` are in training order, and the first is the yardstick for the rest. `shares` are known ones.

    The measure is EnsV, agreement with the candidates' ensemble. Its maximum always lies mid-way through
    training, even while accuracy still rises, so it serves as a guard: the latest sound candidate is kept.
    """
    ensemble = torch.stack([score.probabilities for score in scores.values()]).mean(dim=0).argmax(dim=1)
    first = next(iter(scores.values()))
    candidates = [
        Candidate(
            name=name,
            ensemble_agreement=_percent(score.probabilities.argmax(dim=1) == ensemble),
            held_out_accuracy=_percent(score.held_out_correct) if len(score.held_out_correct) else None,
            effective_classes=effective_classes(score.probabilities),
            rejected=_objection(score, first, ensemble, shares),
        )
        for name, score in scores.items()
    ]
    if len(candidates) == 1:
        return Selection(candidates[0].name, "it is the only one", candidates)
    if not enabled:
        return Selection(candidates[-1].name, "it is the end of training", candidates)
    kept = [candidate for candidate in candidates if candidate is candidates[0] or not candidate.rejected][-1]
    if kept is candidates[-1]:
        return Selection(kept.name, "it is the end of training, and did not collapse, forget or drift", candidates)
    return Selection(kept.name, f"the final model was rejected, because {candidates[-1].rejected}", candidates)


def effective_classes(probabilities: Tensor) -> float:
    """How many equally common classes would give predictions this varied."""
    return torch.special.entr(predicted_shares(probabilities)).sum().exp().item()


def _objection(score: StudentScores, first: StudentScores, ensemble: Tensor, shares: Tensor | None) -> str | None:
    if not score.probabilities.isfinite().all():
        return "its outputs are not numbers"
    if effective_classes(score.probabilities) < _COLLAPSE * effective_classes(first.probabilities):
        return "its predictions collapsed onto a few classes"
    videos = len(first.probabilities)
    before, after = (videos * predicted_shares(each.probabilities) for each in (first, score))
    expected = before if shares is None else videos * shares
    if ((before.minimum(expected).round() >= _ESTABLISHED) & (after == 0)).any():
        return "it stopped predicting a class"
    swing = (after.dist(expected, p=1) - before.dist(expected, p=1)) / 2
    if swing > max(_TOLERATED_SWING * videos, math.sqrt(videos)):
        return "the classes' shares swung far from those that it started with"
    if _clearly_worse(score.held_out_correct, first.held_out_correct):
        return "it lost accuracy on held-out source videos"
    if _clearly_worse(score.probabilities.argmax(dim=1) == ensemble, first.probabilities.argmax(dim=1) == ensemble):
        return "it drifted further from the ensemble than the model that it started from"
    return None


def _clearly_worse(hits: Tensor, yardstick: Tensor) -> bool:
    """A paired test, so that a small set cannot veto by chance, with a floor for large ones."""
    test = PairedTest.of(hits.numpy(), yardstick.numpy())
    return test.lost - test.gained > _TOLERATED_DROP * len(hits) and test.relation == "worse"


def _percent(hits: Tensor) -> float:
    return 100 * hits.float().mean().item()
