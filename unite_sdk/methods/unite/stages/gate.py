"""Teach the model to say "none of these": fit its `action` measure on the frozen network's features.

Shapes: N videos, V views of each, F features, C classes, K everyday scenes, D channels. Features are [N, V, F].
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from unite_sdk.models.measures import Gate
from unite_sdk.models.student import Student

_SHARPNESS = 100
_LOST = 0.05
_MARGIN = 2.0


@dataclass(frozen=True)
class Evidence:
    student: Student
    """Frozen, with its fitted head."""
    source: Tensor
    labels: Tensor
    backgrounds: list[int]
    target: Tensor
    is_window: Tensor
    """`[N]`: the target's videos that were cut from recordings, and so may show anything."""
    negatives: Tensor | None
    prompts: Tensor | None
    """`[C, D]`, if the network knows language."""
    everyday: Tensor | None
    """`[K, D]`, likewise."""


@torch.no_grad()
def fit_gate(evidence: Evidence, target: Tensor) -> Gate | None:
    """`target` `[N, F]` are the features of the model that gets the gate. None if there is nothing to learn from."""
    if evidence.prompts is None or evidence.everyday is None:
        return None
    actions = [label for label in range(len(evidence.prompts)) if label not in evidence.backgrounds]
    directions = torch.cat([evidence.prompts[actions], evidence.everyday])
    directions = F.pad(directions - directions.mean(dim=0), (0, target.shape[1] - directions.shape[1]))
    weight = _SHARPNESS * directions.T / evidence.everyday.norm(dim=1).mean()
    logits = target @ weight
    odds = logits[:, : len(actions)].logsumexp(dim=1) - logits[:, len(actions) :].logsumexp(dim=1)
    is_action = (torch.arange(len(directions)) < len(actions)).float()
    return Gate(weight=weight, bias=is_action * (_MARGIN - odds.quantile(_LOST)), is_action=is_action[:, None])
