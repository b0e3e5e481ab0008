"""The videos that training sees. No target label exists here."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from unite_sdk.data.loader import Loader
from unite_sdk.methods.unite.config import Config
from unite_sdk.methods.unite.dataset import Dataset
from unite_sdk.models.vit import Architecture


@dataclass(frozen=True)
class Domains:
    classes: list[str]
    source: Loader
    source_labels: np.ndarray
    held_out: Loader
    """Source videos that are never trained on."""
    held_out_labels: np.ndarray
    target: Loader

    @classmethod
    def split(cls, data: Dataset, config: Config, student: Architecture, device: torch.device) -> "Domains":
        draws = {"path_draws": (student.depth, 2), "mask_draws": (student.frames, student.grid**2)}
        target = Loader(data.cache, data.target, student.frames, student.size, draws, device, config.seed)
        source = replace(target, videos=data.source)
        selects = config.select_model and "selftrain" in config.stages
        held = data.held_out(config.seed) if selects else np.zeros(len(data.source), dtype=bool)
        trained, checked = np.flatnonzero(~held), np.flatnonzero(held)
        return cls(
            data.classes,
            source.subset(trained),
            data.labels[trained],
            source.subset(checked),
            data.labels[checked],
            target,
        )

    def source_sample(self, per_class: int) -> tuple[Loader, np.ndarray]:
        """A few videos of every class, for measurements that need no more."""
        rng = np.random.default_rng(self.source.seed)
        members = [np.flatnonzero(self.source_labels == label) for label in range(len(self.classes))]
        chosen = np.concatenate([rng.permutation(videos)[:per_class] for videos in members])
        return self.source.subset(chosen), self.source_labels[chosen]
