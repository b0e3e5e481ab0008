"""Which patches the student gets to see.

Shapes: attention and draws [B, T, P]; visible [B, T, K], ascending within each frame.
"""

import math

from torch import Tensor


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


def deal_visible(attention: Tensor, mask_ratio: float, hands: int = 2) -> list[Tensor]:
    """Disjoint masks for the consistency rules: patches are dealt out in turn, most attended first."""
    patches = attention.shape[-1]
    ranked = attention.topk(hands * min(visible_count(patches, mask_ratio), patches // hands)).indices
    return [ranked[..., hand::hands].sort().values for hand in range(hands)]
