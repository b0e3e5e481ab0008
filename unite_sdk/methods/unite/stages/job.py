"""What the stages, the model choice and the report all work on."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from unite_sdk.data.loader import Loader
from unite_sdk.methods.unite.config import Config
from unite_sdk.methods.unite.dataset import Dataset
from unite_sdk.methods.unite.networks import Networks, Pretrained
from unite_sdk.methods.unite.prompts import class_prompts
from unite_sdk.methods.unite.stages.domains import Domains
from unite_sdk.methods.unite.stages.flow import flow_logits
from unite_sdk.methods.unite.stages.fusion import floored_log
from unite_sdk.methods.unite.stages.gate import Evidence, fit_gate
from unite_sdk.methods.unite.stages.head import fit_head
from unite_sdk.methods.unite.stages.rejection import Rejection, class_thresholds, expected_shares, unfamiliar
from unite_sdk.methods.unite.stages.scoring import Scorer
from unite_sdk.models.measures import Measure, with_measures
from unite_sdk.runtime.manifest import ACTION, Manifest
from unite_sdk.training.checkpoints import Checkpoints
from unite_sdk.video.pixels import RESIZE
from unite_sdk.video.views import Sampling


@dataclass(frozen=True)
class Job:
    config: Config
    data: Dataset
    networks: Networks
    domains: Domains
    checkpoints: Checkpoints
    scorer: Scorer

    @classmethod
    def prepare(cls, config: Config, data: Dataset, device: torch.device, folder: Path) -> "Job":
        """Up to the first gradient step. A student that reads trends gets its head, as the checkpoint `quick`."""
        pretrained = Pretrained(config, device)
        domains = Domains.split(data, config, pretrained.student, device)
        networks = Networks(config, pretrained, data.classes, class_prompts(config, data.classes))
        checkpoints = Checkpoints(folder, networks.student)
        job = cls(config, data, networks, domains, checkpoints, Scorer(checkpoints, networks, domains))
        if config.student.trend:
            if not checkpoints.has("quick"):
                job._fit_head()
                checkpoints.save("quick")
            checkpoints.load("quick")
        return job

    @cached_property
    def shares(self) -> Tensor | None:
        """How common each action is in the target, if the user knows."""
        return expected_shares(self.config, self.data.classes, self.data.background)

    @property
    def whole_shares(self) -> Tensor | None:
        """The same, if they cover the whole target. A background's own share is never known."""
        return self.shares if self.data.background is None else None

    @cached_property
    def other_opinions(self) -> Tensor:
        """Logits `[N, C]` on the target from all but the student, for the `fused` rule."""
        logits = torch.zeros(len(self.data.target), len(self.data.classes))
        if self.config.selftrain.flow:
            logits += flow_logits(*self._head_videos, self.domains.target)
        if self.networks.teachers_projection is None:  # otherwise the head already holds what the teacher knows
            logits += self.scorer.teacher_skill.trust * floored_log(self.scorer.teacher.probabilities)
        return logits

    @cached_property
    def rejection(self) -> Rejection:
        idle = torch.from_numpy(self.data.idle)
        is_active_window = torch.from_numpy(self.data.is_window) & ~idle
        prompts = self.networks.labeller.class_embeddings.cpu()
        strange = unfamiliar(self.scorer.teacher.embeddings, prompts, is_active_window, self.scorer.teacher_skill.trust)
        return Rejection(idle, strange, self.data.background)

    def measures(self, checkpoint: str) -> dict[str, Measure]:
        """What the exported graph gives beside the probabilities."""
        if not (self.config.none_of_these and self.config.student.trend):
            return {}
        gate = fit_gate(self._evidence, self.scorer.student(checkpoint).features)
        return {ACTION: gate} if gate else {}

    def weights(self, checkpoint: str) -> dict[str, Tensor]:
        """As a model folder stores them."""
        return with_measures(self.scorer.student_at(checkpoint).state_dict(), self.measures(checkpoint))

    def manifest(self, checkpoint: str) -> Manifest:
        data, views = self.data, self.config.views
        architecture = self.networks.student.architecture
        return Manifest(
            classes=data.classes,
            measures={name: measure.width for name, measure in self.measures(checkpoint).items()},
            class_aliases=data.listing.aliases,
            sampling=Sampling(architecture.frames, architecture.size, views.clips, views.crops),
            resize=RESIZE,
            architecture=architecture.model_dump(),
            teacher=re.sub(r"^local-dir:.*[/\\](?=.)", "local-dir:", self.config.teacher),  # not this machine's folders
            prompts=dict(zip(data.classes, class_prompts(self.config, data.classes), strict=True)),
            windowing=data.windowing,
            background=None if data.background is None else data.classes[data.background],
            other_backgrounds=[data.classes[index] for index in data.backgrounds[1:]],
            thresholds=class_thresholds(self.scorer.student(checkpoint).probabilities, data.classes),
        )

    @property
    def _head_videos(self) -> tuple[Loader, Tensor]:
        return self.domains.source_sample(max(self.config.head_videos // len(self.data.classes), 1))

    @cached_property
    def _evidence(self) -> Evidence:
        data, networks = self.data, self.networks
        sample, labels = self._head_videos
        negatives = replace(self.domains.target, videos=data.negatives.windows)
        return Evidence(
            student=self.scorer.student_at("quick").cpu(),
            source=networks.frozen(sample, "Features of the source"),
            labels=labels,
            backgrounds=data.backgrounds,
            target=networks.frozen(self.domains.target, "Features of the target"),
            is_window=torch.from_numpy(data.is_window),
            negatives=networks.frozen(negatives, "Features of the negatives") if negatives.videos else None,
            prompts=networks.students_prompts,
            everyday=networks.everyday,
        )

    def _fit_head(self) -> None:
        networks = self.networks
        sample, labels = self._head_videos
        source = networks.frozen(sample, "Features of the source")
        target = networks.frozen(self.domains.target, "Features of the target")
        fit_head(networks.student, source, labels, target, networks.students_prompts, self.whole_shares)
