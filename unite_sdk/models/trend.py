"""Describe a clip by how its frames' embeddings run through time, so that `sit` and `stand` differ.

Shapes: B clips, T frames, D channels; features are [B, F], a row of parts.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unite_sdk.models.motion import MOTION_FEATURES, MotionFeatures
from unite_sdk.models.vit import Architecture

_TERM_WEIGHTS = (1.0, 0.7, 0.5)
_FAINT = 0.05  # a part shorter than this is noise, and is not blown up to unit length


def cosine_basis(terms: int, steps: int) -> Tensor:
    """`[terms, steps]`. The first row takes a series' mean, the second its trend, the third its bend."""
    times = (torch.arange(steps) + 0.5) * math.pi / steps
    return (torch.arange(terms)[:, None] * times).cos() / steps


class Trend(nn.Module):
    basis: Tensor
    centre: Tensor
    """Where the target's features lie. Subtracting it takes out much of what the camera adds."""
    source_centre: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        frames = architecture.frames
        terms = _TERM_WEIGHTS[:frames]
        self.widths = [architecture.width] * len(terms)
        self._weights = [weight / math.hypot(*terms) for weight in terms]
        self.register_buffer("basis", cosine_basis(len(terms), frames), persistent=False)
        self.motion = MotionFeatures() if architecture.motion else None
        if self.motion:
            self.widths.append(MOTION_FEATURES)
            self._weights.append(1)
        self.register_buffer("centre", torch.zeros(sum(self.widths)))
        self.register_buffer("source_centre", torch.zeros(sum(self.widths)))

    def forward(self, embeddings: Tensor, clips: Tensor) -> Tensor:
        """The first cosine terms over time of `embeddings` `[B, T, D]`, and then any motion features."""
        terms = (self.basis @ F.normalize(embeddings, dim=-1)).flatten(1)
        return torch.cat([terms, self.motion(clips)], dim=1) if self.motion else terms

    def standardise(self, features: Tensor, centre: Tensor) -> Tensor:
        """Each part gets a fixed length. The cosine terms together have length 1, and so has the motion."""
        parts = (features - centre).split(self.widths, dim=-1)
        lengths = [(part.square().sum(dim=-1, keepdim=True) + _FAINT**2).sqrt() for part in parts]
        scaled = zip(parts, self._weights, lengths, strict=True)
        return torch.cat([part * (weight / length) for part, weight, length in scaled], dim=-1)
