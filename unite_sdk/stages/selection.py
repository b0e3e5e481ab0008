"""Choose the model to keep, with no target labels."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from unite_sdk.stages.scoring import StudentScores

_COLLAPSE = 0.6
_TOLERATED_SOURCE_DROP = 0.05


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


def select(scores: Mapping[str, StudentScores], enabled: bool) -> Selection:
    """`scores` are in training order, and the first is the yardstick for the rest.

    The rule is EnsV, agreement with the candidates' ensemble. The ensemble sits mid-way through training, so
    of the candidates that agree about equally, the last is kept.
    """
    ensemble = torch.stack([score.probabilities for score in scores.values()]).mean(dim=0).argmax(dim=1)
    first = next(iter(scores.values()))
    candidates = [
        Candidate(
            name=name,
            ensemble_agreement=_percent(score.probabilities.argmax(dim=1) == ensemble),
            held_out_accuracy=_percent(score.held_out_correct) if len(score.held_out_correct) else None,
            effective_classes=effective_classes(score.probabilities),
            rejected=_objection(score, first),
        )
        for name, score in scores.items()
    ]
    if not enabled or len(candidates) == 1:
        return Selection(candidates[-1].name, "it is the end of training", candidates)
    sound = [candidate for candidate in candidates if not candidate.rejected]
    if len(sound) == 1:
        return Selection(sound[0].name, f"self-training was rejected: {candidates[-1].rejected}", candidates)
    best = max(candidate.ensemble_agreement for candidate in sound)
    margin = 2 * math.sqrt(best * (100 - best) / len(ensemble))
    kept = [candidate for candidate in sound if candidate.ensemble_agreement >= best - max(margin, 2)][-1]
    reason = f"it is the latest of those that agree best with the ensemble ({kept.ensemble_agreement:.0f}% of clips)"
    return Selection(kept.name, reason, candidates)


def effective_classes(probabilities: Tensor) -> float:
    """How many equally common classes would give predictions this varied."""
    shares = probabilities.argmax(dim=1).bincount() / len(probabilities)
    return torch.special.entr(shares).sum().exp().item()


def _objection(score: StudentScores, first: StudentScores) -> str | None:
    if not score.probabilities.isfinite().all():
        return "its outputs are not numbers"
    if effective_classes(score.probabilities) < _COLLAPSE * effective_classes(first.probabilities):
        return "its predictions collapsed onto a few classes"
    lost = (first.held_out_correct & ~score.held_out_correct).sum().item()
    gained = (~first.held_out_correct & score.held_out_correct).sum().item()
    # McNemar's test: a small held-out set must not veto by chance.
    if lost - gained > max(2 * math.sqrt(lost + gained), _TOLERATED_SOURCE_DROP * len(first.held_out_correct)):
        return "it lost accuracy on held-out source videos"
    return None


def _percent(hits: Tensor) -> float:
    return 100 * hits.float().mean().item()
