"""Run a network over whole sets of videos, on views like those that `predict` averages.

Shapes: N videos, V views of each, F features.
"""

import hashlib
import io
from collections.abc import Callable, Sequence
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from unite_sdk import __version__
from unite_sdk.data.loader import Loader
from unite_sdk.models.student import Student, as_clips
from unite_sdk.models.vit import narrow_weights
from unite_sdk.training import distributed
from unite_sdk.training.device import arithmetic, autocast


@torch.no_grad()
def over_videos(
    network: Callable[[Tensor], Sequence[Tensor]], loader: Loader, title: str, size: int | None = None
) -> list[Tensor]:
    """Each of the network's outputs, as `[N, V, ...]`. Processes share the work, and all get the whole result."""
    parts = []
    for views in loader.sweep(title, size):
        with autocast(loader.device):
            outputs = network(as_clips(views))
        parts.append([output.float().unflatten(0, views.shape[:2]) for output in outputs])
    mine = [[torch.cat(column).cpu() for column in zip(*parts, strict=True)]] if parts else []
    return [torch.cat(column) for column in zip(*distributed.all_gather(mine), strict=True)]


class FrozenFeatures:
    """A student's features before any training. The frame cache keeps them for other runs on the same videos."""

    def __init__(self, student: Student, device: torch.device) -> None:
        self._student = deepcopy(student)
        narrow_weights(self._student, arithmetic(device))
        digest = hashlib.sha256()
        for tensor in [*self._student.encoder.parameters(), *self._student.norm.parameters()]:
            digest.update(tensor.detach().cpu().contiguous().view(torch.uint8).numpy().data)
        self._identity = __version__, digest.hexdigest(), student.architecture, device.type

    def __call__(self, loader: Loader, title: str) -> Tensor:
        """`[N, V, F]`"""
        cache = loader.cache
        recipes = [(*self._identity, loader.scored, cached.entry.name) for cached in loader.videos]
        pairs = [(cached.video, recipe) for cached, recipe in zip(loader.videos, recipes, strict=True)]
        found = distributed.from_rank_zero(lambda: [cache.recall(*pair) for pair in pairs])
        rows = {index: np.load(io.BytesIO(content)) for index, content in enumerate(found) if content}
        if missing := [index for index in range(len(pairs)) if index not in rows]:
            (computed,) = over_videos(lambda clips: [self._student.features(clips)], loader.subset(missing), title)
            rows |= zip(missing, computed.numpy(), strict=True)
        for index in missing if distributed.is_rank_zero() else []:
            np.save(content := io.BytesIO(), rows[index])
            cache.remember(*pairs[index], content.getvalue())
        return torch.from_numpy(np.stack([rows[index] for index in range(len(pairs))]))
