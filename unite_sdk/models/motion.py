"""Coarse maps of which way things move, which an image model hardly knows.

They are taken from all the pixels, so masking does not touch them.

Shapes: clips [B, T, 3, S, S]; maps [B, 7, cells, cells].
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_CELLS = 16
_FREQUENCIES = 4
_MAPS = 7
_GAIN = 16.0  # so that it learns at the rate of the main head, whose logits are scaled by 100
MOTION_FEATURES = _MAPS * _FREQUENCIES**2


class MotionFeatures(nn.Module):
    basis: Tensor

    def __init__(self) -> None:
        super().__init__()
        # Low-frequency cosines: where in the picture something changes, but too coarsely to memorise a video.
        centres = (torch.arange(_CELLS, device="cpu") + 0.5) * math.pi / _CELLS
        self.register_buffer("basis", (centres[:, None] * torch.arange(_FREQUENCIES, device="cpu")).cos(), False)

    def forward(self, clips: Tensor) -> Tensor:
        return (self.basis.T @ trend_maps(clips) @ self.basis).flatten(1)


class MotionHead(MotionFeatures):
    """Logits to add to those of a student that only averages its frames."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.out = nn.Linear(MOTION_FEATURES, classes, bias=False)
        nn.init.zeros_(self.out.weight)

    def forward(self, clips: Tensor) -> Tensor:
        return _GAIN * self.out(super().forward(clips))


def trend_maps(clips: Tensor) -> Tensor:
    """For each cell: the trend of its colour (3), how much it changes and when (2), and the flow through it (2).

    Each is relative to the clip's total change, so that exposure and contrast drop out.
    """
    frames = clips.shape[1]
    cells = _coarse(clips)
    time = torch.linspace(-1, 1, frames, device=clips.device).view(1, -1, 1, 1, 1)
    moving = cells - cells.mean(dim=1, keepdim=True)
    energy = moving.square().mean(dim=2, keepdim=True)
    total = energy.mean(dim=1).sum(dim=(2, 3), keepdim=True) + 1e-3  # a still clip gives zeros, not noise

    colour = (time * moving * energy.mean(dim=1, keepdim=True).sqrt()).mean(dim=1)
    change, between = moving[:, 1:] - moving[:, :-1], F.pad(moving[:, 1:] + moving[:, :-1], (1, 1, 1, 1))
    slopes = (
        between[..., 1:-1, 2:] - between[..., 1:-1, :-2],
        between[..., 2:, 1:-1] - between[..., :-2, 1:-1],
    )
    flow = [-(change * slope).mean(dim=(1, 2))[:, None] for slope in slopes]
    return torch.cat([colour, energy.mean(dim=1), 4 * (time * energy).mean(dim=1), *flow], dim=1) / total


def _coarse(clips: Tensor) -> Tensor:
    """`[B, T, 3, cells, cells]`. Pooled with colours interleaved, so that an export never transposes the pixels."""
    bands = clips.permute(0, 1, 3, 4, 2).unflatten(2, (_CELLS, -1)).mean(dim=3)
    return bands.unflatten(3, (_CELLS, -1)).mean(dim=4).permute(0, 1, 4, 2, 3)
