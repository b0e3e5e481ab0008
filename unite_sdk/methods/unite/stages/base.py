"""What the three stages share: the student, trained by AdamW."""

import re
from typing import Any

import torch

from unite_sdk.methods.unite.config import StageSettings
from unite_sdk.methods.unite.stages.job import Job
from unite_sdk.models.masks import sample_tubes, sample_visible
from unite_sdk.training.stage import Stage

_NEW_PARAMETERS = ("head.", "motion.", "encoder.frame_positions")


class StudentStage(Stage):
    schedule: StageSettings

    def __init__(self, job: Job, schedule: StageSettings, videos: int) -> None:
        self.student = job.networks.student
        super().__init__(self.student, schedule, videos, schedule.micro_batch)
        self._matrix_rate = job.config.student.matrix_rate
        self._sample_visible = sample_tubes if self.student.trend else sample_visible

    def optimiser(self, groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
        return torch.optim.AdamW(groups, betas=(0.9, self.schedule.beta2), fused=True)

    def lr_scale(self, name: str, parameter: torch.Tensor) -> float:
        """1 after the blocks, `layer_decay` for the last block, and so on down to the patch embedding."""
        schedule = self.schedule
        depth = self.student.architecture.depth
        if name.startswith(_NEW_PARAMETERS):
            return (schedule.head_lr or schedule.lr) / schedule.lr
        if not name.startswith("encoder."):
            return 1.0
        block = re.match(r"encoder\.blocks\.(\d+)", name)
        scale = schedule.layer_decay ** (depth - int(block[1]) if block else depth + 1)
        return scale * self._matrix_rate if parameter.ndim > 1 else scale

    def save_memory(self) -> bool:
        was_possible, self.student.encoder.recompute = not self.student.encoder.recompute, True
        return was_possible
