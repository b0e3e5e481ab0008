"""Our pseudo-label rule: pool several opinions over the whole target.

Shapes: N videos, C classes. Probabilities and logits are [N, C].
"""

import torch
from torch import Tensor

from unite_sdk.methods.unite.stages.pseudolabels import PseudoLabels

_FLOOR = 1e-4


def fuse(student: Tensor, others: Tensor, shares: Tensor) -> Tensor:
    """Add `others`, which are logits, to the student's probabilities, and give the classes their `shares`.

    An opinion can so change which videos get a class, but not how many. A biased teacher does no harm.
    """
    logits, offsets = floored_log(student) + others, torch.zeros_like(shares)
    for _ in range(100):
        offsets += floored_log(shares) - floored_log((logits + offsets).softmax(dim=1).mean(dim=0))
    return (logits + offsets).softmax(dim=1)


def predicted_shares(probabilities: Tensor) -> Tensor:
    """The share of the videos that each class wins."""
    return probabilities.argmax(dim=1).bincount(minlength=probabilities.shape[1]) / len(probabilities)


def most_confident(probabilities: Tensor, share: float) -> PseudoLabels:
    """Select the most confident `share` of each class, so that easy classes cannot crowd out hard ones."""
    confidence, classes = probabilities.max(dim=1)
    selected = torch.zeros_like(classes, dtype=torch.bool)
    for label in classes.unique():
        members = classes == label
        selected |= members & (confidence >= confidence[members].quantile(1 - share, interpolation="lower"))
    return PseudoLabels(classes, selected, confidence)


def floored_log(probabilities: Tensor) -> Tensor:
    return (probabilities + _FLOOR).log()
