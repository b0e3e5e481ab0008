"""What the stages, the model choice and the report all work on."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from unite_sdk.methods.unite.config import Config
from unite_sdk.methods.unite.dataset import Dataset
from unite_sdk.methods.unite.networks import Networks, Pretrained, guide_name
from unite_sdk.methods.unite.prompts import class_prompts
from unite_sdk.methods.unite.stages.domains import Domains
from unite_sdk.methods.unite.stages.flow import flow_logits
from unite_sdk.methods.unite.stages.fusion import floored_log
from unite_sdk.methods.unite.stages.measuring import Measuring
from unite_sdk.methods.unite.stages.quick import QuickFit
from unite_sdk.methods.unite.stages.rejection import Rejection, class_thresholds, expected_shares, unfamiliar
from unite_sdk.methods.unite.stages.scoring import Scorer
from unite_sdk.methods.unite.start import public_name
from unite_sdk.models.measures import Measure, with_measures
from unite_sdk.runtime.manifest import ACTION, NOVELTY, Manifest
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
        """Up to the first gradient step. The student gets its head, as the checkpoint `quick`, if it `has_quick`."""
        pretrained = Pretrained(config, device, data.listing.start)
        domains = Domains.split(data, config, pretrained.student, device)
        networks = Networks(config, pretrained, data.classes, class_prompts(config, data.classes))
        checkpoints = Checkpoints(folder, networks.student)
        job = cls(config, data, networks, domains, checkpoints, Scorer(checkpoints, networks, domains))
        if job.has_quick:
            if not checkpoints.has("quick"):
                job.quick.fit(job.whole_shares)
                checkpoints.save("quick")
            checkpoints.load("quick")
        return job

    @property
    def has_quick(self) -> bool:
        """Whether the student is of any use before training."""
        return self.config.student.trend or bool(self.networks.start)

    @cached_property
    def quick(self) -> QuickFit:
        return QuickFit(self.config, self.data, self.networks, self.domains, self.scorer)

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
        if self.config.selftrain.flow and self.data.source:
            logits[:, : self.data.listing.known] += flow_logits(*self.quick.head_videos, self.domains.target)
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
        novelty = self._measuring.novelty(checkpoint)
        measures = {ACTION: self._measuring.gate(checkpoint), NOVELTY: novelty[0] if novelty else None}
        return {name: measure for name, measure in measures.items() if measure}

    def weights(self, checkpoint: str) -> dict[str, Tensor]:
        """As a model folder stores them."""
        return with_measures(self.scorer.student_at(checkpoint).state_dict(), self.measures(checkpoint))

    def manifest(self, checkpoint: str) -> Manifest:
        data, views = self.data, self.config.views
        architecture = self.networks.student.architecture
        novelty = self._measuring.novelty(checkpoint)
        return Manifest(
            classes=data.classes,
            measures={name: measure.width for name, measure in self.measures(checkpoint).items()},
            class_aliases=data.listing.aliases,
            sampling=Sampling(architecture.frames, architecture.size, views.clips, views.crops),
            resize=RESIZE,
            architecture=architecture.model_dump(),
            teacher=public_name(self.config.teacher),
            teacher_trust=round(self.scorer.teacher_skill.trust, 2),
            backbone=self._backbone,
            prompts=dict(zip(data.classes, class_prompts(self.config, data.classes), strict=True)),
            windowing=data.windowing,
            background=None if data.background is None else data.classes[data.background],
            other_backgrounds=[data.classes[index] for index in data.backgrounds[1:]],
            thresholds=self._thresholds(checkpoint),
            novelty_limit=novelty[1] if novelty else None,
        )

    @property
    def _backbone(self) -> str | None:
        if start := self.networks.start:
            return start.manifest.backbone
        student = self.config.student
        return public_name(student.weights or guide_name(self.config)) if student.form == "clip" else None

    def _thresholds(self, checkpoint: str) -> dict[str, float]:
        """A few labelled clips are too few to set them by."""
        if (start := self.networks.start) and not self.data.own_videos:
            calibration = start.manifest.calibration
            return calibration.original_thresholds if calibration else start.manifest.thresholds
        return class_thresholds(self.scorer.student(checkpoint).probabilities, self.data.classes)

    @cached_property
    def _measuring(self) -> Measuring:
        return Measuring(self.config, self.data, self.networks, self.domains, self.scorer, self.quick)
