"""What a model says of a view beside its classes. Each measure is a few numbers from 0 to 1, read from its features.

Shapes: B clips, F features.
"""

from collections.abc import Iterable, Mapping

from torch import Tensor, nn

from unite_sdk.runtime.manifest import ACTION, NOVELTY


class Measure(nn.Module):
    """Takes features `[B, F]` to `[B, width]`. It is fitted and never trained, so its tensors are buffers."""

    width = 1

    def __init__(self, **tensors: Tensor) -> None:
        super().__init__()
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor.contiguous().clone())


class Gate(Measure):
    """How likely it is that one of the actions happens."""

    weight: Tensor
    bias: Tensor
    is_action: Tensor

    def forward(self, features: Tensor) -> Tensor:
        return (features @ self.weight + self.bias).softmax(dim=-1) @ self.is_action


class Novelty(Measure):
    """How far the frames point away from the target's mean frame. It is linear, so views can be averaged first."""

    direction: Tensor

    def forward(self, features: Tensor) -> Tensor:
        return (1 - features @ self.direction) / 2


MEASURES: dict[str, type[Measure]] = {ACTION: Gate, NOVELTY: Novelty}


def with_measures(weights: Mapping[str, Tensor], measures: Mapping[str, Measure]) -> dict[str, Tensor]:
    """A student's weights and its measures', as one file stores them."""
    return {**weights, **nn.ModuleDict(measures).state_dict(prefix="measures.")}


def split_measures(weights: Mapping[str, Tensor], names: Iterable[str]) -> tuple[dict[str, Tensor], dict[str, Measure]]:
    """The inverse of `with_measures`."""
    rest = dict(weights)
    measures = {}
    for name in names:
        prefix = f"measures.{name}."
        tensors = {key.removeprefix(prefix): rest.pop(key) for key in weights if key.startswith(prefix)}
        measures[name] = MEASURES[name](**tensors)
    return rest, measures
