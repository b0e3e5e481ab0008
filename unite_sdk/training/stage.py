"""What the loop needs of a stage."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn


class Stage(ABC):
    name: str
    network: nn.Module
    steps: int
    batch: int
    micro_batch: int
    """At most; on a GPU it is lowered until it fits."""
    max_gradient_norm: float | None = None

    @abstractmethod
    def build_optimiser(self) -> torch.optim.Optimizer:
        """Fused, and with a `scale` on the learning rate in each group."""

    @abstractmethod
    def learning_rate(self, step: int) -> float: ...

    @abstractmethod
    def load(self, samples: range) -> Mapping[str, Any]:
        """What `losses` needs for these positions in the stage's sequence of samples, each with a `to(device)`.

        Runs ahead, in other threads.
        """

    @abstractmethod
    def losses(self, **batches: Any) -> dict[str, Tensor]:
        """`loss`, a mean over the samples, and any other means worth logging."""

    def before_step(self, step: int) -> None:  # noqa: B027
        """For work on the whole data set between steps."""

    def save_memory(self) -> bool:
        """Trade time for memory, if that is still possible."""
        return False
