"""Learn from negatives by logistic regression, in which only the windows that fool the model carry weight.

Shapes: N views, F features, of which the first D are the frames' mean.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

Examples = tuple[Tensor, Tensor]
"""Standardised features `[N, F]`, and the log odds `[N]` of an action so far."""

_SCENE_ENERGY = 0.15
_PENALTY = 5e-4
_STEPS = 100


def correction(actions: Sequence[Examples], negatives: Examples, channels: int) -> Tensor:
    """`[F]`: weights whose product with the features, added to the odds, tells `actions` from `negatives`."""
    rows, odds = (torch.cat(column) for column in zip(*actions, negatives, strict=True))
    scenes = _scenes(negatives[0][:, :channels])
    rows[:, :channels] -= rows[:, :channels] @ scenes.T @ scenes
    is_action = torch.arange(len(rows)) < len(rows) - len(negatives[0])
    importance = 1 / torch.where(is_action, is_action.sum(), len(negatives[0]))

    weights = torch.zeros(rows.shape[1], requires_grad=True)
    bias = torch.zeros((), requires_grad=True)
    optimiser = torch.optim.LBFGS([weights, bias], max_iter=_STEPS, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        logits = odds + rows @ weights + bias
        misfit = F.binary_cross_entropy_with_logits(logits, is_action.float(), importance, reduction="sum")
        total = misfit + _PENALTY / 2 * weights.square().sum()
        total.backward()
        return total

    optimiser.step(loss)
    return weights.detach()


def _scenes(frames: Tensor) -> Tensor:
    """The directions that many of the negatives' mean frames `[N, D]` share, as rows.

    They tell where the camera stands. A model that went by them would miss the real actions there.
    """
    energies, directions = torch.linalg.eigh(frames.T @ frames)
    return directions.T[energies > _SCENE_ENERGY * energies.sum()]
