"""All that a run does to its student before the first gradient step: a head, the target's centre, and any labels.

Shapes: N videos, V views of each, C classes, F features.
"""

import math
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from unite_sdk.common.progress import say
from unite_sdk.data.loader import Loader
from unite_sdk.methods.unite.config import Config
from unite_sdk.methods.unite.dataset import Dataset
from unite_sdk.methods.unite.networks import Networks
from unite_sdk.methods.unite.stages.corrections import learn_labels
from unite_sdk.methods.unite.stages.domains import Domains
from unite_sdk.methods.unite.stages.fusion import floored_log
from unite_sdk.methods.unite.stages.head import class_means, fit_head, recentre
from unite_sdk.methods.unite.stages.scoring import Scorer
from unite_sdk.methods.unite.start import Start, Statistics

_DRAWS_PER_CLASS = 8
_TARGET_DRAWS = 128
_MOST_TARGET_DRAWS = 1000


class QuickFit:
    def __init__(self, config: Config, data: Dataset, networks: Networks, domains: Domains, scorer: Scorer) -> None:
        self._config = config
        self._data = data
        self._networks = networks
        self._domains = domains
        self._scorer = scorer
        self._start: Start | None = data.listing.start
        self._stored = self._start.statistics if self._start else None
        self._known = data.listing.known
        self._labelled = torch.tensor(list(data.given), dtype=torch.long)
        self._labels = torch.tensor(list(data.given.values()), dtype=torch.long)

    @property
    def head_videos(self) -> tuple[Loader, Tensor]:
        return self._domains.source_sample(max(self._config.head_videos // self._known, 1))

    @cached_property
    def source(self) -> tuple[Tensor, Tensor]:
        """Features `[N, V, F]` and labels. Where the videos are gone, the start's look-alikes stand for them."""
        if self._data.source:
            sample, labels = self.head_videos
            return self._networks.frozen(sample, "Features of the source"), labels
        trend = self._networks.student.trend
        assert trend is not None
        draws = self._stored.source if self._stored else trend.source_centre.cpu().expand(self._known, 1, -1)
        labels = torch.arange(self._known).repeat_interleave(draws.shape[1])
        return draws.flatten(0, 1)[:, None].expand(-1, self.target.shape[1], -1), labels

    @property
    def of_every_class(self) -> tuple[Tensor, Tensor]:
        """The `source`, and the clips of new classes as if its camera had filmed them. Use it after `fit`."""
        source, labels = self.source
        is_new = self._labels >= self._known
        trend = self._networks.student.trend
        assert trend is not None
        added = self.target[self._labelled[is_new]] + (trend.source_centre - trend.centre).cpu()
        return torch.cat([source, added]), torch.cat([labels, self._labels[is_new]])

    @cached_property
    def target(self) -> Tensor:
        """`[N, V, F]`"""
        return self._networks.frozen(self._domains.target, "Features of the target")

    @property
    def stand_ins(self) -> Tensor:
        """`[N, F]` for the target of the start, in a run that has only labelled clips. Otherwise none."""
        if self._stored and not self._data.own_videos:
            return self._stored.target
        return torch.zeros(0, self._networks.student.head.in_features)

    def fit(self, shares: Tensor | None) -> None:
        """Changes the student in place. `shares` are the target's classes', if known."""
        networks = self._networks
        student = networks.student
        if student.trend:
            source, labels = self.source
            # The centre is where the known classes lie.
            of_new_classes = {index for index, label in self._data.given.items() if label >= self._known}
            own = self.target[[index for index in range(self._data.own_videos) if index not in of_new_classes]]
            shares = None if shares is None else F.normalize(shares[: self._known], p=1, dim=0)
            if self._data.source:
                prompts = None if networks.students_prompts is None else networks.students_prompts[: self._known]
                fit_head(student, source, labels, own if len(own) else self.target, prompts, shares)
            elif len(own):
                recentre(student, class_means(source.mean(dim=1), labels), own, shares)
        elif not self._data.given and not self._config.stages:
            say("This older model has no centre to move, so `--quick` leaves its answers as they are.")
        if self._start and self._start.manifest.calibration:
            say("The thresholds from `unite calibrate` do not carry over. Calibrate the new model too.")
        if self._data.given:
            self._learn_labels()

    def statistics(self, probabilities: Tensor, features: Tensor) -> Statistics:
        """For the finished model, from its answers on the target."""
        source, labels = self.of_every_class
        by_class = [source[labels == label].flatten(0, 1) for label in range(len(self._data.classes))]
        predicted = probabilities.argmax(dim=1)
        groups = [features[predicted == label] for label in predicted.unique()]
        share = min(_TARGET_DRAWS / len(features), 1)
        draws = [look_alikes(group, math.ceil(share * len(group))) for group in groups if len(group) > 1]
        return Statistics(
            source=torch.stack([look_alikes(members, _DRAWS_PER_CLASS) for members in by_class]),
            target=torch.cat([features[:0], *draws, self.stand_ins])[-_MOST_TARGET_DRAWS:],
        )

    @torch.no_grad()
    def _learn_labels(self) -> None:
        student = self._networks.student
        if student.trend:
            features = self.target.mean(dim=1)
            logits = student.classify(features[self._labelled].to(self._domains.target.device)).cpu()
        else:  # its motion head needs the clips
            scores = self._scorer.student("start")
            features = scores.features
            logits = floored_log(scores.probabilities[self._labelled])
        is_other = torch.ones(len(features), dtype=torch.bool).index_fill(0, self._labelled, False)
        old = self.stand_ins
        if trend := student.trend:
            old = torch.cat([old, self.source[0].mean(dim=1) + (trend.centre - trend.source_centre).cpu()])
        weight = self._config.labels_weight
        learn_labels(
            student, features[self._labelled], logits, self._labels, weight, self._known, features[is_other], old
        )


def look_alikes(features: Tensor, count: int) -> Tensor:
    """About `count` random draws with the mean and the spread of `[N, F]`. Each mixes all the videos."""
    mean = features.mean(dim=0)
    mixes = torch.randn(-(-count // 2), len(features), generator=torch.Generator().manual_seed(0)).sign()
    offsets = mixes @ (features - mean) / len(features) ** 0.5
    return torch.cat([mean + offsets, mean - offsets])
