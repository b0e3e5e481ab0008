"""Teach the model to say "none of these": fit its `action` measure on the frozen network's features.

Shapes: N videos, V views of each, F features, D channels, C classes, K everyday scenes. Features are [N, V, F].
"""

from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from unite_sdk.methods.unite.stages.mining import correction
from unite_sdk.models.measures import Gate
from unite_sdk.models.student import Student

_WORDING_WEIGHT = 58.0
_SURE = 0.7
_LOST = 0.04  # the share of the target's sure actions that fall below the level
_ODDS_AT_LEVEL = 2.0  # enough to pass a threshold, though one of the crops may show nobody
_EVERYDAY_LEVEL, _HIGHEST_LEVEL = 0.45, 0.55  # as shares of the source's median score
_LOW_SHARE = 0.5, 0.7  # of windows below the everyday level: what real actions can give, and what they hardly can
_MOST, _NEARLY_ALL = 0.85, 0.99
_UNSEEN_MARGIN = 2.5  # for those odds, and because new negatives score higher than the fitted ones


@dataclass(frozen=True)
class Evidence:
    student: Student
    """Frozen, with its fitted head."""
    source: Tensor
    labels: Tensor
    backgrounds: list[int]
    target: Tensor
    is_window: Tensor
    """`[N]`: the target's videos that were cut from recordings, and so may show anything."""
    negatives: Tensor | None
    prompts: Tensor | None
    """`[C, D]`, if the network knows language."""
    everyday: Tensor | None
    """`[K, D]`, likewise."""

    @cached_property
    def scale(self) -> "_Scale":
        return _Scale(self)


@torch.no_grad()
def fit_gate(evidence: Evidence, target: Tensor) -> Gate:
    """`target` `[N, F]` are the mean features of the model that gets the gate, which training has moved a little."""
    moved = evidence.target + (target - evidence.target.mean(dim=1))[:, None]
    gate = deepcopy(evidence.scale.gate)
    gate.bias += _ODDS_AT_LEVEL - evidence.scale.level(moved)
    return gate


class _Scale:
    """A gate's scores, and the level from which they mean an action."""

    def __init__(self, evidence: Evidence) -> None:
        student = evidence.student
        assert student.trend is not None
        self._student = student
        self._trend = student.trend
        self._negatives = evidence.negatives
        self._has_background = bool(evidence.backgrounds)
        classes = range(student.head.out_features)
        self._actions = torch.tensor([label for label in classes if label not in evidence.backgrounds])
        self._source = evidence.source[torch.isin(evidence.labels, self._actions)]
        self._is_sure = self._names_an_action(evidence.target)
        self.gate = self._described(evidence)
        self._doubt = self._doubt_about(evidence.target[self._is_sure], evidence.is_window[self._is_sure])
        if evidence.negatives is not None:
            self._learn(evidence.negatives, self.level(evidence.target))

    def level(self, target: Tensor) -> Tensor:
        """Just below nearly all of the target's actions, unless the target seems to be mostly something else."""
        typical = self._typical_score()
        everyday = self._everyday_level()
        negatives = torch.tensor(-torch.inf)
        if self._negatives is not None:
            negatives = self._scores(self._negatives).quantile(_NEARLY_ALL) + _UNSEEN_MARGIN
            everyday = everyday.maximum(negatives).minimum(typical)
        lowest = _lowest(self._scores(target[self._is_sure]), negatives) if self._is_sure.any() else everyday
        # A target that is very like the source would leave no room for a change of light.
        lowest = lowest.minimum(_HIGHEST_LEVEL * typical)
        return lowest.lerp(lowest.maximum(everyday), self._doubt)

    def _scores(self, features: Tensor) -> Tensor:
        """`[N]`"""
        return self.gate(features, self._trend, self._trend.centre).mean(dim=1)

    def _typical_score(self) -> Tensor:
        return self.gate(self._source, self._trend, self._trend.source_centre).median()

    def _everyday_level(self) -> Tensor:
        """What little unrelated footage exceeds. A background class has taken most of that already."""
        return torch.tensor(0.0) if self._has_background else _EVERYDAY_LEVEL * self._typical_score()

    def _names_an_action(self, features: Tensor) -> Tensor:
        """`[N]`"""
        return self._student.classify(features).softmax(dim=2).mean(dim=1)[:, self._actions].amax(dim=1) >= _SURE

    def _doubt_about(self, target: Tensor, is_window: Tensor) -> float:
        """From 0 to 1. A site's recordings may hold little but passers-by, who must not set the level."""
        everyday = self._everyday_level()
        if self._negatives is not None and (is_fooling := self._names_an_action(self._negatives)).any():
            everyday = everyday.maximum(self._scores(self._negatives[is_fooling]).quantile(_MOST))
        share = (is_window & (self._scores(target) < everyday)).float().mean().nan_to_num(0)
        plausible, hardly = _LOW_SHARE
        return ((share - plausible) / (hardly - plausible)).clamp(0, 1).item()

    def _described(self, evidence: Evidence) -> Gate:
        """Each action is judged against its own source clips, so that a name such as `c3` or `walk` does no harm."""
        student, actions = self._student, self._actions
        sentences = torch.zeros(len(actions) + 1, self._trend.widths[0])
        if evidence.prompts is not None and evidence.everyday is not None:
            sentences = torch.cat([evidence.prompts[actions], evidence.everyday]) / evidence.everyday.norm(dim=1).mean()
        gate = Gate(
            weight=student.logit_scale * student.head.weight[actions],
            bias=student.logit_scale * student.head.bias[actions],
            sentences=_WORDING_WEIGHT * (sentences - sentences.mean(dim=0)),  # small sums keep their precision in bf16
            usual_change=torch.zeros(len(actions)),
        )
        for place, label in enumerate(actions):
            own = evidence.source[evidence.labels == label]
            clips = own if len(own) else evidence.source
            gate.bias[place] -= gate.wording(clips)[..., place].median()
            gate.usual_change[place] = gate.change(clips, self._trend).median()
        return gate

    def _learn(self, negatives: Tensor, level: Tensor) -> None:
        """The target stays out of it, so that its scores are still those of unseen clips."""
        trend = self._trend

        def examples(features: Tensor, centre: Tensor) -> tuple[Tensor, Tensor]:
            rows = trend.standardise(features, centre) * self.gate.weight.any(dim=0)  # less what the head leaves out
            return rows.flatten(0, 1), self.gate(features, trend, centre).flatten() - level

        # The source also counts as the device would see it, in case the negatives come from its camera.
        actions = [examples(self._source, trend.source_centre), examples(self._source, trend.centre)]
        self.gate.weight += correction(actions, examples(negatives, trend.centre), trend.widths[0])


def _lowest(scores: Tensor, negatives: Tensor) -> Tensor:
    """What few new scores fall below. A small sample gets room beneath it, as far down as the `negatives`' level."""
    low = scores.quantile(_LOST)
    room = max(1 - _LOST * len(scores), 0) * (scores.median() - low)
    return negatives.clamp(low - room, low)
