"""Record how the target looks, so that a device can tell when its footage has stopped looking like that."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from unite_sdk.models.measures import Novelty
from unite_sdk.runtime.drift import ENOUGH_CLIPS

_SPREADS = 1.5
_LEAST_MARGIN = 0.01  # a fixed camera's clips may differ by less than rounding does


def fit_novelty(features: Tensor, width: int, cameras: Sequence[object]) -> tuple[Novelty, float] | None:
    """The measure, and the limit for a camera's median. The first `width` of `[N, F]` are the mean frame."""
    if len(features) < ENOUGH_CLIPS:
        return None
    frames = features[:, :width]
    total = frames.sum(dim=0)
    left_out = (1 - (frames * F.normalize(total - frames)).sum(dim=1)) / 2  # as a new clip would score
    usual, high = left_out.quantile(torch.tensor([0.5, 0.9])).tolist()
    limit = usual + max(_SPREADS * (high - usual), _LEAST_MARGIN)
    by_camera: dict[object, list[int]] = {}
    for index, camera in enumerate(cameras):
        by_camera.setdefault(camera, []).append(index)
    for members in by_camera.values():  # an odd camera that the model was adapted to has not drifted
        if len(members) >= ENOUGH_CLIPS // 2:
            limit = max(limit, left_out[members].median().item() + _LEAST_MARGIN)
    direction = F.pad(F.normalize(total, dim=0), (0, features.shape[1] - width))
    return Novelty(direction=direction[:, None]), round(limit, 4)
