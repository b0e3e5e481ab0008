"""What the loop needs of a stage."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from unite_sdk.runs.schedule import Schedule


class Stage(ABC):
    name: str
    max_gradient_norm: float | None = None

    def __init__(self, network: nn.Module, schedule: Schedule, samples: int, micro_batch: int) -> None:
        self.network = network
        self.schedule = schedule
        self.steps = schedule.total_steps(samples)
        self.batch = schedule.batch
        self.micro_batch = micro_batch
        """At most; on a GPU it is lowered until it fits."""

    def build_optimiser(self) -> torch.optim.Optimizer:
        """Each group has a `scale` on the learning rate. Only matrices decay."""
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for name, parameter in self.network.named_parameters():
            if parameter.requires_grad:
                decay = self.schedule.weight_decay if parameter.ndim > 1 and "positions" not in name else 0.0
                groups.setdefault((self.lr_scale(name, parameter), decay), []).append(parameter)
        return self.optimiser(
            [{"params": params, "scale": scale, "weight_decay": decay} for (scale, decay), params in groups.items()]
        )

    @abstractmethod
    def optimiser(self, groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
        """A fused one."""

    def lr_scale(self, name: str, parameter: Tensor) -> float:
        return 1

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
