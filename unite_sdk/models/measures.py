"""What a model says of a view beside its classes. Each measure is a few numbers from 0 to 1, read from its features.

Shapes: B clips, F features, D channels, A actions, K everyday scenes.
"""

from collections.abc import Iterable, Mapping

import torch.nn.functional as F
from torch import Tensor, nn

from unite_sdk.models.trend import Trend
from unite_sdk.runtime.manifest import ACTION, NOVELTY

_CHANGE_WEIGHT = 6.0
_LEAST_CHANGE = 0.02


class Measure(nn.Module):
    """Takes features `[B, F]` to `[B, width]`. It is fitted and never trained, so its tensors are buffers."""

    width = 1

    def __init__(self, **tensors: Tensor) -> None:
        super().__init__()
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor.contiguous().clone())

    def read(self, features: Tensor, trend: Trend | None) -> Tensor:
        """As the graph does. A measure that needs the features as the head sees them gets that from `trend`."""
        return self(features)


class Gate(Measure):
    """How likely it is that one of the actions happens.

    An action's evidence is its logit, plus how much better its sentence fits the frames than everyday scenes' do,
    less a penalty if the frames change less than in its training clips.
    """

    weight: Tensor
    bias: Tensor
    sentences: Tensor
    """`[A + K, D]`"""
    usual_change: Tensor
    """`[A]`"""

    def read(self, features: Tensor, trend: Trend | None) -> Tensor:
        assert trend is not None
        return self(features, trend, trend.centre).sigmoid()[:, None]

    def forward(self, features: Tensor, trend: Trend, centre: Tensor) -> Tensor:
        """Log odds `[B]`."""
        logits = F.linear(trend.standardise(features, centre), self.weight, self.bias)
        stillness = (self.usual_change - self.change(features, trend)).relu()
        return (logits + self.wording(features) - stillness).logsumexp(dim=-1)

    def wording(self, features: Tensor) -> Tensor:
        """`[B, A]`"""
        fits = F.linear(features[..., : self.sentences.shape[1]], self.sentences)
        return fits[..., : len(self.bias)] - fits[..., len(self.bias) :].logsumexp(dim=-1, keepdim=True)

    @staticmethod
    def change(features: Tensor, trend: Trend) -> Tensor:
        """`[B, 1]`: from the size of every term but the frames' mean."""
        terms = features[..., trend.widths[0] : trend.widths[0] * len(trend.basis)]
        return _CHANGE_WEIGHT * (terms.square().sum(dim=-1, keepdim=True).sqrt() + _LEAST_CHANGE).log()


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
