"""Teach a fitted head a few labelled clips, and new classes, in closed form.

Shapes: L labelled clips, C classes, F features.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from unite_sdk.methods.unite.stages.head import GAIN
from unite_sdk.models.student import Student
from unite_sdk.video.sampling import even_positions

_LABELLED_SCORE = 0.5  # they are the hard clips: asking for certainty would drag their neighbours along
_OLD_WEIGHT = 0.3
_UNLABELLED_WEIGHT = 0.1
_UNLABELLED_TOTAL_WEIGHT = 14  # many of them may be of the new class, and must not outvote its labels
_MOST_OTHERS = 1000
_NEW_CLASS_SCORE = 0.7
_MOST_GAIN = 2.2


@torch.no_grad()
def learn_labels(
    student: Student,
    features: Tensor,
    logits: Tensor,
    labels: Tensor,
    weight: float,
    known: int,
    unlabelled: Tensor,
    old: Tensor,
) -> None:
    """`features` `[L, F]` and `logits` `[L, C]` are the student's. The head knows the first `known` classes.

    The change is a ridge fit to what the head gets wrong, so it stays as it is wherever no label bears on it.
    A new class is told apart from `old` features, which are of known classes, and less firmly from `unlabelled` ones.
    """
    unlabelled, old = (each[even_positions(len(each), _MOST_OTHERS)] for each in (unlabelled, old))
    everything = torch.cat([features, unlabelled, old])
    rows, centre = head_inputs(student, everything)
    scale = rows.square().sum(dim=1).mean().sqrt().clamp(min=1e-6)
    rows = rows / scale
    head = student.head
    changes = torch.zeros(head.weight.shape)

    is_old = labels < known
    scores = (logits[is_old, :known] - logits[is_old, :known].mean(dim=1, keepdim=True)) / GAIN
    wanted = _LABELLED_SCORE * (F.one_hot(labels[is_old], known) - 1 / known)
    taught = rows[: len(labels)][is_old]
    changes[:known] = (
        (wanted - scores).T @ _inverse(taught, torch.full((len(taught),), weight / _LABELLED_SCORE)) @ taught
    )

    if known < len(changes):
        slight = min(_UNLABELLED_WEIGHT, _UNLABELLED_TOTAL_WEIGHT / max(len(unlabelled), 1))
        counts = torch.tensor([len(labels), len(unlabelled), len(old)])
        weights = torch.tensor([weight, slight, _OLD_WEIGHT]).repeat_interleave(counts)
        members = F.pad(F.one_hot(labels, len(changes))[:, known:], (0, 0, 0, len(rows) - len(labels)))
        changes[known:] = _new_rows(rows, members, 1 / len(changes), weights)

    changes *= _emphasis(student) * GAIN / (scale * student.logit_scale)
    head.weight.add_(changes.to(head.weight.device))
    head.bias.sub_((changes @ centre).to(head.weight.device))


@torch.no_grad()
def head_inputs(student: Student, features: Tensor) -> tuple[Tensor, Tensor]:
    """What the head reads of `[N, F]`, with the camera taken out; and what had to be subtracted for that."""
    if not (trend := student.trend):
        return features - features.mean(dim=0), features.mean(dim=0)
    return trend.standardise(features, trend.centre.cpu()) * _emphasis(student), torch.zeros(features.shape[1])


def _emphasis(student: Student) -> Tensor:
    """`[F]`. Coarse motion counts only as far as the head has found a use for it. Otherwise it is noise."""
    weights = student.head.weight.detach().cpu()
    emphasis = torch.ones(weights.shape[1])
    if student.trend and student.trend.motion:
        count = student.trend.widths[-1]
        emphasis[-count:] = (weights[:, -count:].norm() / weights[:, :-count].norm().clamp(min=1e-9)).clamp(max=1)
    return emphasis


def _new_rows(rows: Tensor, members: Tensor, share: float, weights: Tensor) -> Tensor:
    """`[C, F]`, scaled so that a clip which the fit has not seen scores about as the old classes' clips do."""
    inverse = _inverse(rows, weights)
    mixes = inverse @ (members - share)
    left_out = members - share - mixes / inverse.diag()[:, None]
    unseen = (left_out * members).sum(dim=0) / members.sum(dim=0)
    return (mixes * _NEW_CLASS_SCORE / unseen.clamp(min=_NEW_CLASS_SCORE / _MOST_GAIN)).T @ rows


def _inverse(rows: Tensor, weights: Tensor) -> Tensor:
    """Of a ridge fit that is solved over its rows, which are fewer than the features."""
    return torch.linalg.inv(rows @ rows.T + torch.diag(1 / weights))
