"""What the three stages share: the student, trained by AdamW."""

import re
from typing import Any

import torch

from unite_sdk.methods.unite.config import StageSettings
from unite_sdk.models.student import Student
from unite_sdk.training.stage import Stage

_NEW_PARAMETERS = ("head.", "motion.", "encoder.frame_positions")


class StudentStage(Stage):
    schedule: StageSettings

    def __init__(self, student: Student, schedule: StageSettings, videos: int) -> None:
        super().__init__(student, schedule, videos, schedule.micro_batch)
        self.student = student

    def optimiser(self, groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
        return torch.optim.AdamW(groups, betas=(0.9, self.schedule.beta2), fused=True)

    def lr_scale(self, name: str, parameter: torch.Tensor) -> float:
        """1 after the blocks, `layer_decay` for the last block, and so on down to the patch embedding."""
        schedule = self.schedule
        depth = self.student.architecture.depth
        if name.startswith(_NEW_PARAMETERS):
            return (schedule.head_lr or schedule.lr) / schedule.lr
        if block := re.match(r"encoder\.blocks\.(\d+)", name):
            return schedule.layer_decay ** (depth - int(block[1]))
        return schedule.layer_decay ** (depth + 1) if name.startswith("encoder.") else 1.0

    def save_memory(self) -> bool:
        was_possible, self.student.encoder.recompute = not self.student.encoder.recompute, True
        return was_possible
