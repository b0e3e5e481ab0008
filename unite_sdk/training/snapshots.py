"""A network's weights at named moments: the ends of stages, and the candidates for the final model."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from unite_sdk.models.storage import load_tensors, save_tensors
from unite_sdk.training import team
from unite_sdk.training.loop import train
from unite_sdk.training.stage import Stage


@dataclass(frozen=True)
class Snapshots:
    """`folder` is a run's `checkpoints/`."""

    folder: Path
    network: nn.Module

    def path(self, moment: str) -> Path:
        return self.folder / f"{moment}.safetensors"

    def has(self, moment: str) -> bool:
        return team.from_lead(self.path(moment).exists)

    def save(self, moment: str) -> None:
        team.from_lead(lambda: save_tensors(self.path(moment), self.network.state_dict()))

    def load(self, moment: str) -> None:
        self.network.load_state_dict(load_tensors(self.path(moment)))

    def reach(self, moment: str, stage: Callable[[], Stage], checkpoint_seconds: float) -> None:
        """Load the weights from the end of a stage, or else train it, from wherever it was stopped."""
        progress = self.path(f"{moment}.progress")
        if self.has(moment):
            self.load(moment)
        else:
            train(stage(), self.folder.parent, progress, checkpoint_seconds)
            self.save(moment)
        progress.unlink(missing_ok=True)

    def discard_except(self, moment: str) -> None:
        """Scores are small and stay."""
        for path in self.folder.glob("*.safetensors"):
            if path != self.path(moment) and ".scores" not in path.suffixes:
                path.unlink()
