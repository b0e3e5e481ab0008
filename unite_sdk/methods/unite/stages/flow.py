"""A second opinion from optical flow, which sees the speed and rhythm that a few distant frames hide.

It knows nothing of how things look, so a new camera misleads it in other ways than it does the student.
"""

import math
from itertools import pairwise

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from unite_sdk import __version__
from unite_sdk.common.progress import track
from unite_sdk.data.cache import CachedVideo
from unite_sdk.data.loader import Loader
from unite_sdk.methods.unite.stages.head import GAIN, ridge
from unite_sdk.models.trend import cosine_basis
from unite_sdk.training import distributed
from unite_sdk.video.pixels import Pixels
from unite_sdk.video.workers import map_ahead

_STEPS = 16
_SIDE = 96
_DIRECTIONS = 8
_TERMS = 5
_JITTER = 0.3  # pixels
_PENALTY = 2.0
_WEIGHT = 0.4  # beside the student's 1


def flow_logits(source: Loader, labels: Tensor, target: Loader) -> Tensor:
    """`[N, C]` for the target, from a fit on the source."""
    known, unknown = (F.normalize(rows - rows.mean(dim=0)) for rows in map(_describe_all, (source, target)))
    return _WEIGHT * GAIN * unknown @ ridge(known[:, None], labels, _PENALTY).T


def describe_flow(frames: Pixels) -> Tensor:
    """How much moves in each direction against the background, and how that changes over the clip."""
    grey = np.stack([_small_grey(frame) for frame in frames]).astype(np.float32)
    grey = ((grey - grey.mean()) * 55 / max(grey.std(), 3) + 110).clip(0, 255).astype(np.uint8)
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    finder.setFinestScale(1)
    fields = [finder.calc(before, after, None) for before, after in pairwise(grey)]  # type: ignore[call-overload]
    flow = torch.from_numpy(np.stack(fields))[:, 1::3, 1::3].flatten(1, 2)
    flow = flow - flow.median(dim=1, keepdim=True).values  # the camera's own movement

    angles = torch.arange(_DIRECTIONS) * 2 * math.pi / _DIRECTIONS
    along = (flow @ torch.stack([angles.cos(), angles.sin()])).relu()
    amounts = (along.square() / (flow.norm(dim=2, keepdim=True) + _JITTER)).mean(dim=1)
    amounts = (amounts / (amounts.mean() + 1e-3)).sqrt()
    terms = cosine_basis(_TERMS, len(amounts)) @ amounts
    return torch.cat([terms.flatten(), amounts.std(dim=0), amounts.diff(dim=0).abs().mean(dim=0)])


def _describe_all(loader: Loader) -> Tensor:
    def describe(cached: CachedVideo) -> list[float]:
        positions = np.linspace(0, cached.count - 1, _STEPS + 1).round().astype(np.int64)
        recipe = "flow", __version__, cached.entry.name
        return loader.cache.remembered(
            cached.video, recipe, lambda: describe_flow(loader.cache.read(cached, positions)).tolist()
        )

    return torch.tensor(
        distributed.map_on_node(
            lambda mine: list(track(map_ahead(describe, mine), "Optical flow", len(mine))), loader.videos
        )
    )


def _small_grey(frame: np.ndarray) -> np.ndarray:
    return cv2.resize(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
