"""The videos that training sees. Target labels, if a person gave any, are in the `Dataset`."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from unite_sdk.data.loader import Loader, Scored
from unite_sdk.methods.unite.config import Config
from unite_sdk.methods.unite.dataset import Dataset
from unite_sdk.models.vit import Architecture


@dataclass(frozen=True)
class Domains:
    classes: list[str]
    source: Loader
    source_labels: np.ndarray
    held_out: Loader
    """Source videos that no gradient step sees."""
    held_out_labels: np.ndarray
    target: Loader

    @classmethod
    def split(cls, data: Dataset, config: Config, student: Architecture, device: torch.device) -> "Domains":
        draws = {"path_draws": (student.depth, 2), "mask_draws": (student.frames, student.grid**2)}
        views = config.views
        scored = Scored(views.clips, views.crops, views.scored) if views.scored > 1 else Scored()
        target = Loader(data.cache, data.target, student.frames, student.size, draws, device, config.seed, scored)
        source = replace(target, videos=data.source)
        selects = bool(data.source) and config.select_model and "selftrain" in config.stages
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

    def source_sample(self, per_class: int) -> tuple[Loader, torch.Tensor]:
        """Some videos of every class, held out or not, and their labels. A smaller sample is part of a larger."""
        videos = [*self.source.videos, *self.held_out.videos]
        labels = np.concatenate([self.source_labels, self.held_out_labels])
        rng = np.random.default_rng(self.source.seed)
        members = [np.flatnonzero(labels == label) for label in range(len(self.classes))]
        chosen = np.concatenate([rng.permutation(each)[:per_class] for each in members])
        return replace(self.source, videos=videos).subset(chosen), torch.from_numpy(labels[chosen])
