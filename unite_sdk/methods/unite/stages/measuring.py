"""Fit what the exported graph gives beside the probabilities."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch

from unite_sdk.methods.unite.config import Config
from unite_sdk.methods.unite.dataset import Dataset
from unite_sdk.methods.unite.networks import Networks
from unite_sdk.methods.unite.stages.domains import Domains
from unite_sdk.methods.unite.stages.gate import Evidence, fit_gate
from unite_sdk.methods.unite.stages.novelty import fit_novelty
from unite_sdk.methods.unite.stages.quick import QuickFit
from unite_sdk.methods.unite.stages.scoring import Scorer
from unite_sdk.models.measures import Measure
from unite_sdk.runtime.manifest import ACTION, NOVELTY


@dataclass(frozen=True)
class Measuring:
    config: Config
    data: Dataset
    networks: Networks
    domains: Domains
    scorer: Scorer
    quick: QuickFit

    def gate(self, checkpoint: str) -> Measure | None:
        """The start's stays if there is nothing new to fit it to, or nothing of the source to fit it on."""
        data = self.data
        if not (self.config.none_of_these and self.config.student.trend):
            return None
        if (start := data.listing.start) and not data.source:
            has_new_class = len(data.classes) > len(start.manifest.classes)
            has_news = data.own_videos or data.negatives.windows or has_new_class
            if not (has_news and start.statistics):
                return None if has_new_class else start.measures.get(ACTION)
        return fit_gate(self._evidence, torch.cat([self.scorer.student(checkpoint).features, self.quick.stand_ins]))

    def novelty(self, checkpoint: str) -> tuple[Measure, float] | None:
        """The measure and its limit."""
        data = self.data
        if not self.config.student.trend:
            return None
        if (start := data.listing.start) and not data.own_videos:
            limit = start.manifest.novelty_limit
            return None if limit is None else (start.measures[NOVELTY], limit)
        features = self.scorer.student(checkpoint).features
        cameras = [cached.video.path.parent for cached in data.target]
        return fit_novelty(features, self.networks.student.architecture.width, cameras)

    @cached_property
    def _evidence(self) -> Evidence:
        data, networks = self.data, self.networks
        source, labels = self.quick.of_every_class
        stand_ins = self.quick.stand_ins[:, None].expand(-1, source.shape[1], -1)
        negatives = replace(self.domains.target, videos=data.negatives.windows)
        return Evidence(
            student=self.scorer.student_at("quick").cpu(),
            source=source,
            labels=labels,
            backgrounds=data.backgrounds,
            target=torch.cat([self.quick.target, stand_ins]),
            is_window=torch.cat([torch.from_numpy(data.is_window), torch.zeros(len(stand_ins), dtype=torch.bool)]),
            negatives=networks.frozen(negatives, "Features of the negatives") if negatives.videos else None,
            prompts=networks.students_prompts,
            everyday=networks.everyday,
        )
