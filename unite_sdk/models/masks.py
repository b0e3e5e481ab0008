"""Which patches the student gets to see.

Shapes: attention and draws [B, T, P]; visible [B, T, K], ascending within each frame.
"""

import math

import torch.nn.functional as F
from torch import Tensor

_STILL_PATCH = 0.25  # its chance of being seen, beside 1 more for the average movement


def visible_count(patches: int, mask_ratio: float) -> int:
    return patches - math.floor(mask_ratio * patches)


def sample_visible(attention: Tensor | None, draws: Tensor, mask_ratio: float) -> Tensor:
    """Draw patches without replacement, in proportion to `attention` or else uniformly.

    Each patch waits an exponential time whose rate is its attention, and the first to arrive are kept.
    """
    waits = -(-draws).log1p()
    if attention is not None:
        waits = waits / attention.clamp(min=1e-12)
    return waits.topk(visible_count(draws.shape[-1], mask_ratio), largest=False).indices.sort().values


def sample_tubes(attention: Tensor | None, draws: Tensor, mask_ratio: float) -> Tensor:
    """The same patches in every frame. Masks that changed would drown the frames' trend."""
    overall = None if attention is None else attention.mean(dim=1, keepdim=True)
    return sample_visible(overall, draws[:, :1], mask_ratio).expand(-1, draws.shape[1], -1)


def movement(clips: Tensor, grid: int) -> Tensor:
    """How much each patch changes over the clip, to use as attention: `[B, 1, P]`."""
    cells = F.adaptive_avg_pool2d(clips[:, :, 1].float(), 4 * grid)
    change = (cells - cells.mean(dim=(2, 3), keepdim=True)).var(dim=1, keepdim=True)
    patches = F.avg_pool2d(change, 4).flatten(2)
    return patches / patches.mean(dim=2, keepdim=True).clamp(min=1e-12) + _STILL_PATCH


def deal_visible(attention: Tensor, mask_ratio: float, hands: int = 2) -> list[Tensor]:
    """Disjoint masks for the consistency rules: patches are dealt out in turn, most attended first."""
    patches = attention.shape[-1]
    ranked = attention.topk(hands * min(visible_count(patches, mask_ratio), patches // hands)).indices
    return [ranked[..., hand::hands].sort().values for hand in range(hands)]
