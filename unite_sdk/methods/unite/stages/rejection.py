"""What to do about windows that show no known action: in self-training, and later on the device.

Shapes: N target videos, C classes, E embedding channels.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from unite_sdk.datasets.classes import class_indices
from unite_sdk.errors import UsageError
from unite_sdk.methods.unite.config import Config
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

    def label(self, student: Tensor, others: Tensor, shares: Tensor | None, selected: float) -> PseudoLabels:
        """The `fused` rule on the videos that may show an action. `shares` are among the actions alone."""
        count = len(student)
        labels = PseudoLabels(torch.full((count,), self.background or 0), self.idle.clone(), torch.ones(count))
        rows = ~(self.idle | self.unfamiliar)
        if not rows.any():
            return labels
        wanted = fusion.predicted_shares(student[rows])
        if shares is not None and self.background is not None:
            is_action = torch.arange(len(shares)) != self.background
            wanted = torch.where(
                is_action, F.normalize(shares * is_action, p=1, dim=0) * wanted[is_action].sum(), wanted
            )
        elif shares is not None:
            wanted = shares
        found = fusion.most_confident(fusion.fuse(student[rows], others[rows], wanted), selected)
        for column, values in zip(labels, found, strict=True):
            column[rows] = values
        return labels


def expected_shares(config: Config, classes: list[str], background: int | None = None) -> Tensor | None:
    if not (given := config.selftrain.class_shares):
        return None
    shares = torch.full((len(classes),), math.nan)
    if background is not None:
        shares[background] = 0
    shares[class_indices(given, classes, {})] = torch.tensor(list(given.values()))
    if not shares.sum() > 0:
        raise UsageError(f"selftrain.class_shares needs a share for every class: {', '.join(classes)}.")
    return shares / shares.sum()


def unfamiliar(embeddings: Tensor, prompts: Tensor, is_window: Tensor, trust: float) -> Tensor:
    """Windows `[N, E]` that the teacher finds far less like any class's prompt `[C, E]` than it does most windows."""
    if trust < _MIN_TRUST or not is_window.any():
        return torch.zeros_like(is_window)
    likeness = (embeddings @ prompts.T).amax(dim=1)
    lower, upper = likeness[is_window].quantile(torch.tensor([0.25, 0.75]))
    return is_window & (likeness < lower - 1.5 * (upper - lower))


def class_thresholds(probabilities: Tensor, classes: list[str]) -> dict[str, float]:
    """A class that the model always names with confidence may ask for more of it than a hard one.

    One that it never names on the target asks for the most, since nothing there vouches for it.
    """
    lowest, highest = (confidence_between(len(classes), share) for share in _THRESHOLD_RANGE)
    confidence, predicted = probabilities.max(dim=1)
    return dict.fromkeys(classes, round(highest, 3)) | {
        classes[label]: round(
            (_UNSEEN_DISCOUNT * confidence[predicted == label].quantile(0.1)).clamp(lowest, highest).item(), 3
        )
        for label in predicted.unique().tolist()
    }
