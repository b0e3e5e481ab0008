"""What the stages, the model choice and the report all work on."""

from dataclasses import dataclass
from pathlib import Path

import torch

from unite_sdk.config import Config
from unite_sdk.data.dataset import Dataset
from unite_sdk.files import write_text
from unite_sdk.models.build import Networks, architectures, build_teacher
from unite_sdk.models.clip import Clip
from unite_sdk.models.prompts import class_prompts
from unite_sdk.stages.descriptions import Descriptions, describe_classes
from unite_sdk.stages.domains import Domains
from unite_sdk.stages.motion_start import start_motion_head
from unite_sdk.stages.scoring import Scorer, score_teacher
from unite_sdk.training.snapshots import Snapshots

_TEACHER_VIDEOS_PER_CLASS = 16


@dataclass(frozen=True)
class Job:
    config: Config
    networks: Networks
    domains: Domains
    descriptions: Descriptions
    snapshots: Snapshots
    scorer: Scorer

    @classmethod
    def prepare(cls, config: Config, data: Dataset, device: torch.device, checkpoints: Path) -> "Job":
        (shape, _), clip = architectures(config), Clip(config.teacher, device)
        domains = Domains.split(data, config, shape, device)
        descriptions = _descriptions(checkpoints / "descriptions.json", config, clip, domains)
        networks = Networks(config, shape, clip, data.classes, descriptions.prompts)
        if networks.student.motion:
            sample, labels = domains.source_sample(_TEACHER_VIDEOS_PER_CLASS)
            appearance = torch.tensor(descriptions.source_logits)
            start_motion_head(networks.student.motion, sample, torch.from_numpy(labels), appearance)
        snapshots = Snapshots(checkpoints, networks.student)
        return cls(config, networks, domains, descriptions, snapshots, Scorer(snapshots, networks, domains))


def _descriptions(path: Path, config: Config, clip: Clip, domains: Domains) -> Descriptions:
    # With no checkpoint beside it, the file may be from an attempt with other settings.
    if not path.exists() or not any(path.parent.glob("*.safetensors")):
        teacher = build_teacher(clip, domains.source.shape, class_prompts(config, domains.classes))
        sample, labels = domains.source_sample(_TEACHER_VIDEOS_PER_CLASS)
        embeddings = score_teacher(teacher, sample, "source").embeddings
        descriptions = describe_classes(config, domains.classes, clip, embeddings, torch.from_numpy(labels))
        write_text(path, descriptions.model_dump_json())
    return Descriptions.model_validate_json(path.read_bytes())
