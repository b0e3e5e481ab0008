"""What the stages, the model choice and the report all work on."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch

from unite_sdk.config import Config
from unite_sdk.data.dataset import Dataset
from unite_sdk.data.loader import Loader
from unite_sdk.files import write_text
from unite_sdk.models.build import Networks, architectures, build_teacher
from unite_sdk.models.clip import Clip
from unite_sdk.models.prompts import class_prompts
from unite_sdk.runtime.manifest import Manifest
from unite_sdk.stages.descriptions import Descriptions, describe_classes
from unite_sdk.stages.domains import Domains
from unite_sdk.stages.motion_start import start_motion_head
from unite_sdk.stages.rejection import Rejection, class_thresholds, unfamiliar
from unite_sdk.stages.scoring import Scorer, score_teacher
from unite_sdk.training import team
from unite_sdk.training.snapshots import Snapshots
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
    snapshots: Snapshots
    scorer: Scorer

    @classmethod
    def prepare(cls, config: Config, data: Dataset, device: torch.device, checkpoints: Path) -> "Job":
        (shape, _), clip = architectures(config), Clip(config.teacher, device)
        domains = Domains.split(data, config, shape, device)
        sample, labels = domains.source_sample(_TEACHER_VIDEOS_PER_CLASS)
        # With no checkpoint beside them, descriptions may be from an attempt with other settings.
        path = checkpoints / "descriptions.json"
        has_begun = team.from_lead(lambda: any(checkpoints.glob("*.safetensors")))
        if not has_begun or not team.from_lead(path.exists):
            found = _describe(config, data.classes, clip, sample, torch.from_numpy(labels))
            team.from_lead(lambda: write_text(path, found.model_dump_json()))
        descriptions = Descriptions.model_validate_json(team.from_lead(path.read_bytes))
        networks = Networks(config, shape, clip, data.classes, descriptions.prompts)
        snapshots = Snapshots(checkpoints, networks.student)
        is_fitted = any(snapshots.has(config.stages[0] + ending) for ending in ("", ".progress"))
        if networks.student.motion and not is_fitted:
            appearance = torch.tensor(descriptions.source_logits)
            start_motion_head(networks.student.motion, sample, torch.from_numpy(labels), appearance)
        return cls(config, data, networks, domains, descriptions, snapshots, Scorer(snapshots, networks, domains))

    @cached_property
    def rejection(self) -> Rejection:
        idle, is_window = torch.from_numpy(self.data.idle), torch.from_numpy(self.data.is_window)
        prompts, embeddings = self.networks.labeller.network.head.weight.cpu(), self.scorer.teacher.embeddings
        strange = unfamiliar(embeddings, prompts, is_window & ~idle, self.descriptions.trust)
        return Rejection(idle, strange, self.data.background)

    def manifest(self, moment: str) -> Manifest:
        data, shape, views = self.data, self.networks.student.shape, self.config.views
        return Manifest(
            classes=data.classes,
            class_aliases=data.listing.aliases,
            sampling=Sampling(shape.frames, shape.size, views.clips, views.crops),
            resize=RESIZE,
            architecture=shape.model_dump(),
            windowing=data.windowing,
            background=None if data.background is None else data.classes[data.background],
            thresholds=class_thresholds(self.scorer.student(moment).probabilities, data.classes),
        )


def _describe(config: Config, classes: list[str], clip: Clip, sample: Loader, labels: torch.Tensor) -> Descriptions:
    teacher = build_teacher(clip, sample.shape, class_prompts(config, classes))
    return describe_classes(config, classes, clip, score_teacher(teacher, sample, "source").embeddings, labels)
