"""A network's weights at named points of a run: the ends of stages, and the candidates for the final model."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from unite_sdk.training import distributed
from unite_sdk.training.loop import train
from unite_sdk.training.stage import Stage
from unite_sdk.training.storage import load_tensors, save_tensors


@dataclass(frozen=True)
class Checkpoints:
    """`folder` is a run's `checkpoints/`."""

    folder: Path
    network: nn.Module

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.safetensors"

    def has(self, name: str) -> bool:
        return distributed.from_rank_zero(self.path(name).exists)

    def save(self, name: str) -> None:
        distributed.from_rank_zero(lambda: save_tensors(self.path(name), self.network.state_dict()))

    def load(self, name: str) -> None:
        self.network.load_state_dict(load_tensors(self.path(name)))

    def load_or_train(self, name: str, stage: Callable[[], Stage], checkpoint_seconds: float) -> None:
        """Load the weights from the end of a stage, or else train it, from wherever it was stopped."""
        progress = self.path(f"{name}.progress")
        if self.has(name):
            self.load(name)
        else:
            train(stage(), self.folder.parent, progress, checkpoint_seconds)
            self.save(name)
        progress.unlink(missing_ok=True)

    def average(self, name: str, *others: str) -> None:
        """Save the mean of the `others` as `name`."""

        def save() -> None:
            sets = [load_tensors(self.path(other)) for other in others]
            save_tensors(self.path(name), {key: torch.stack([each[key] for each in sets]).mean(0) for key in sets[0]})

        distributed.from_rank_zero(save)

    def discard(self) -> None:
        """Scores are small and stay."""
        for path in self.folder.glob("*.safetensors"):
            if ".scores" not in path.suffixes:
                path.unlink()
