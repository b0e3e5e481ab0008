"""What the stages, the model choice and the report all work on."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch

from unite_sdk.common.files import write_text
from unite_sdk.data.loader import Loader
from unite_sdk.methods.unite.config import Config
from unite_sdk.methods.unite.dataset import Dataset
from unite_sdk.methods.unite.networks import Networks, Pretrained
from unite_sdk.methods.unite.prompts import class_prompts
from unite_sdk.methods.unite.stages.descriptions import Descriptions, describe_classes
from unite_sdk.methods.unite.stages.domains import Domains
from unite_sdk.methods.unite.stages.motion_start import start_motion_head
from unite_sdk.methods.unite.stages.rejection import Rejection, class_thresholds, unfamiliar
from unite_sdk.methods.unite.stages.scoring import Scorer, score_teacher
from unite_sdk.runtime.manifest import Manifest
from unite_sdk.training import distributed
from unite_sdk.training.checkpoints import Checkpoints
from unite_sdk.video.pixels import RESIZE
from unite_sdk.video.views import Sampling

_TEACHER_VIDEOS_PER_CLASS = 16


@dataclass(frozen=True)
class Job:
    config: Config
    data: Dataset
    networks: Networks
    domains: Domains
    descriptions: Descriptions
    checkpoints: Checkpoints
    scorer: Scorer

    @classmethod
    def prepare(cls, config: Config, data: Dataset, device: torch.device, folder: Path) -> "Job":
        pretrained = Pretrained(config, device)
        domains = Domains.split(data, config, pretrained.student, device)
        sample, labels = domains.source_sample(_TEACHER_VIDEOS_PER_CLASS)
        # With no checkpoint beside them, descriptions may be from an attempt with other settings.
        path = folder / "descriptions.json"
        has_begun = distributed.from_rank_zero(lambda: any(folder.glob("*.safetensors")))
        if not has_begun or not distributed.from_rank_zero(path.exists):
            found = _describe(config, data.classes, pretrained, sample, torch.from_numpy(labels))
            distributed.from_rank_zero(lambda: write_text(path, found.model_dump_json()))
        descriptions = Descriptions.model_validate_json(distributed.from_rank_zero(path.read_bytes))
        networks = Networks(config, pretrained, data.classes, descriptions.prompts)
        checkpoints = Checkpoints(folder, networks.student)
        is_fitted = any(checkpoints.has(config.stages[0] + ending) for ending in ("", ".progress"))
        if networks.student.motion and not is_fitted:
            appearance = torch.tensor(descriptions.source_logits)
            start_motion_head(networks.student.motion, sample, torch.from_numpy(labels), appearance)
        return cls(config, data, networks, domains, descriptions, checkpoints, Scorer(checkpoints, networks, domains))

    @cached_property
    def rejection(self) -> Rejection:
        idle = torch.from_numpy(self.data.idle)
        is_active_window = torch.from_numpy(self.data.is_window) & ~idle
        prompts = self.networks.labeller.class_embeddings.cpu()
        strange = unfamiliar(self.scorer.teacher.embeddings, prompts, is_active_window, self.descriptions.trust)
        return Rejection(idle, strange, self.data.background)

    def manifest(self, checkpoint: str) -> Manifest:
        data = self.data
        architecture = self.networks.student.architecture
        return Manifest(
            classes=data.classes,
            class_aliases=data.listing.aliases,
            sampling=Sampling(architecture.frames, architecture.size, **self.config.views.model_dump()),
            resize=RESIZE,
            architecture=architecture.model_dump(),
            teacher=re.sub(r"^local-dir:.*[/\\](?=.)", "local-dir:", self.config.teacher),  # not this machine's folders
            prompts=dict(zip(data.classes, self.descriptions.prompts, strict=True)),
            windowing=data.windowing,
            background=None if data.background is None else data.classes[data.background],
            thresholds=class_thresholds(self.scorer.student(checkpoint).probabilities, data.classes),
        )


def _describe(
    config: Config, classes: list[str], models: Pretrained, sample: Loader, labels: torch.Tensor
) -> Descriptions:
    embeddings = score_teacher(models.labeller(class_prompts(config, classes)), sample, "source").embeddings
    return describe_classes(config, classes, models.teacher, embeddings, labels)
