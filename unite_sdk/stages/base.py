"""What the three stages share: the student, trained by AdamW."""

import torch

from unite_sdk.config import Schedule
from unite_sdk.models.student import Student
from unite_sdk.training.optimiser import build_optimiser, learning_rate
from unite_sdk.training.stage import Stage


class StudentStage(Stage):
    def __init__(self, student: Student, schedule: Schedule, videos: int) -> None:
        self.network = self.student = student
        self.schedule, self.steps = schedule, schedule.total_steps(videos)
        self.batch, self.micro_batch = schedule.batch, schedule.micro_batch

    def build_optimiser(self) -> torch.optim.Optimizer:
        return build_optimiser(self.student, self.schedule)

    def learning_rate(self, step: int) -> float:
        return learning_rate(step, self.steps, self.schedule)

    def save_memory(self) -> bool:
        was_possible, self.student.encoder.recompute = not self.student.encoder.recompute, True
        return was_possible
