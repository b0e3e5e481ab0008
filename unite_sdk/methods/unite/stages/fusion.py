"""Our pseudo-label rule: pool the student's and the teacher's evidence over the whole target.

Shapes: N videos, C classes, E embedding channels. Probabilities are [N, C].
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from unite_sdk.methods.unite.stages.pseudolabels import PseudoLabels

_NEIGHBOURS = 4
_NEIGHBOUR_SHARE = 0.5
_BLOCK = 8192
_FLOOR = 1e-4


def among_neighbours(probabilities: Tensor, embeddings: Tensor) -> Tensor:
    """Blend each video's probabilities with those of the videos that look most like it."""
    if len(embeddings) <= 4 * _NEIGHBOURS:
        return probabilities
    if (blocks := -(-len(embeddings) // _BLOCK)) > 1:  # all pairs would cost the square of the target's size
        blended = torch.empty_like(probabilities)
        for first in range(blocks):
            blended[first::blocks] = among_neighbours(probabilities[first::blocks], embeddings[first::blocks])
        return blended
    points = F.normalize(embeddings - embeddings.mean(dim=0), dim=1)
    nearest = [(part @ points.T).topk(_NEIGHBOURS + 1) for part in points.split(1024)]
    weights = torch.cat([near.values[:, 1:] for near in nearest]).clamp(min=_FLOOR).square()
    neighbours = torch.cat([near.indices[:, 1:] for near in nearest])
    around = (F.normalize(weights, p=1, dim=1)[..., None] * probabilities[neighbours]).sum(dim=1)
    return torch.lerp(probabilities, around, _NEIGHBOUR_SHARE)


def shifted_towards(probabilities: Tensor, shares: Tensor, stiffness: float) -> Tensor:
    """Add one logit offset per class, so that the predicted class shares approach `shares`.

    With no `stiffness` they match. With some, a class that is `r` times too common is lowered by
    at most `log(r) / stiffness`: enough to turn doubtful videos, and not clear ones.
    """
    logits, offsets = _log(probabilities), torch.zeros_like(shares)
    for _ in range(100):
        excess = _log((logits + offsets).softmax(dim=1).mean(dim=0)) - _log(shares)
        offsets -= (excess + stiffness * offsets) / (1 + stiffness)
    return (logits + offsets).softmax(dim=1)


def fuse(student: Tensor, teacher: Tensor, trust: float, shares: Tensor | None) -> Tensor:
    """The product of the two opinions, with each one's taste for particular classes taken out."""
    even = torch.full_like(student[0], 1 / student.shape[1])
    teacher = shifted_towards((trust * _log(teacher)).softmax(dim=1), even, stiffness=1)
    student = shifted_towards((0.5 * _log(student)).softmax(dim=1), teacher.mean(dim=0), stiffness=1)
    fused = (_log(student) + _log(teacher)).softmax(dim=1)
    return fused if shares is None else shifted_towards(fused, shares, stiffness=0)


def most_confident(probabilities: Tensor, share: float) -> PseudoLabels:
    """Select the most confident `share` of each class, so that easy classes cannot crowd out hard ones."""
    confidence, classes = probabilities.max(dim=1)
    selected = torch.zeros_like(classes, dtype=torch.bool)
    for label in classes.unique():
        members = classes == label
        selected |= members & (confidence >= confidence[members].quantile(1 - share, interpolation="lower"))
    return PseudoLabels(classes, selected, confidence)


def _log(probabilities: Tensor) -> Tensor:
    return (probabilities + _FLOOR).log()
