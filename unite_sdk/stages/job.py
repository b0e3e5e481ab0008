"""What the stages, the model choice and the report all work on."""

from dataclasses import dataclass
from pathlib import Path

import torch

from unite_sdk.config import Config
from unite_sdk.data.cache import cache_folder
from unite_sdk.data.dataset import Dataset
from unite_sdk.models.build import Networks
from unite_sdk.stages.domains import Domains
from unite_sdk.stages.scoring import Scorer
from unite_sdk.training.snapshots import Snapshots


@dataclass(frozen=True)
class Job:
    config: Config
    networks: Networks
    domains: Domains
    snapshots: Snapshots
    scorer: Scorer

    @classmethod
    def prepare(cls, config: Config, data: Dataset, device: torch.device, checkpoints: Path) -> "Job":
        networks = Networks(config, data.classes, device, cache_folder() / "downloads")
        domains = Domains.split(data, config, networks.student.shape, device)
        snapshots = Snapshots(checkpoints, networks.student)
        return cls(config, networks, domains, snapshots, Scorer(snapshots, networks, domains))
