"""What to do about windows that show no known action: in self-training, and later on the device.

Shapes: N target videos, C classes, E embedding channels.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from unite_sdk.methods.unite.stages import fusion
from unite_sdk.methods.unite.stages.pseudolabels import PseudoLabels
from unite_sdk.runtime.decision import confidence_between

_MIN_TRUST = 0.3
_THRESHOLD_RANGE = 0.25, 0.5  # of the way from chance to certainty
_UNSEEN_DISCOUNT = 0.6  # a model is surer of the videos that it trained on


@dataclass(frozen=True)
class Rejection:
    idle: Tensor
    """`[N]`: windows that were mined because nothing moves in them."""
    unfamiliar: Tensor
    background: int | None

    def label(
        self, student: Tensor, teacher: Tensor, trust: float, shares: Tensor | None, share: float
    ) -> PseudoLabels:
        """The `fused` rule among actions alone, so that idle time cannot pass for a bias towards some class."""
        count, classes = student.shape
        confidence, likeliest = F.normalize(student * teacher**trust, p=1).max(dim=1)
        is_background = (self.idle | (likeliest == self.background)) if self.background is not None else self.idle
        labels = PseudoLabels(
            torch.full((count,), self.background or 0), is_background.clone(), confidence.masked_fill(self.idle, 1)
        )
        rows = ~(is_background | self.unfamiliar)
        actions = torch.tensor([label for label in range(classes) if label != self.background])
        if rows.any():
            opinions = (F.normalize(opinion[rows][:, actions], p=1) for opinion in (student, teacher))
            expected = None if shares is None else F.normalize(shares[actions], p=1, dim=0)
            found = fusion.most_confident(fusion.fuse(next(opinions), next(opinions), trust, expected), share)
            for column, values in zip(labels, found._replace(classes=actions[found.classes]), strict=True):
                column[rows] = values
        return labels


def unfamiliar(embeddings: Tensor, prompts: Tensor, is_window: Tensor, trust: float) -> Tensor:
    """Windows `[N, E]` that the teacher finds far less like any class's prompt `[C, E]` than it does most windows."""
    if trust < _MIN_TRUST or not is_window.any():
        return torch.zeros_like(is_window)
    likeness = (embeddings @ prompts.T).amax(dim=1)
    lower, upper = likeness[is_window].quantile(torch.tensor([0.25, 0.75]))
    return is_window & (likeness < lower - 1.5 * (upper - lower))


def class_thresholds(probabilities: Tensor, classes: list[str]) -> dict[str, float]:
    """A class that the model always names with confidence may ask for more of it than a hard one."""
    lowest, highest = (confidence_between(len(classes), share) for share in _THRESHOLD_RANGE)
    confidence, predicted = probabilities.max(dim=1)
    return {
        classes[label]: round(
            (_UNSEEN_DISCOUNT * confidence[predicted == label].quantile(0.1)).clamp(lowest, highest).item(), 3
        )
        for label in predicted.unique().tolist()
    }
