"""How long a stage trains, and how fast."""

import math
from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from unite_sdk.runs.settings import Rate, Settings


class Schedule(Settings):
    batch: PositiveInt
    epochs: PositiveFloat
    min_steps: PositiveInt = 1
    max_steps: PositiveInt | None = None
    steps: PositiveInt | None = None
    """Overrides the three above."""
    lr: PositiveFloat
    warmup: Rate
    weight_decay: NonNegativeFloat

    def total_steps(self, samples: int) -> int:
        steps = max(math.ceil(self.epochs * samples / self.batch), self.min_steps)
        return self.steps or min(steps, self.max_steps or steps)

    def learning_rate(self, step: int, steps: int) -> float:
        raise NotImplementedError


class CosineSchedule(Schedule):
    """Linear warm-up, then a cosine down to `min_lr`."""

    warmup: Rate = 0.1
    weight_decay: NonNegativeFloat = 0.05
    min_lr: NonNegativeFloat = 1e-6

    def learning_rate(self, step: int, steps: int) -> float:
        warmup = int(self.warmup * steps)
        if step < warmup:
            return self.lr * (step + 1) / warmup
        floor = min(self.min_lr, self.lr)
        return floor + (self.lr - floor) * (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2


class StepSchedule(Schedule):
    optimiser: Literal["sgd", "nesterov", "adam"] = "adam"
    warmup: Rate = 0.05
    weight_decay: NonNegativeFloat = 0
    drops: tuple[Rate, ...] = (0.75,)
    """The shares of training after which the rate is divided by 10."""

    def learning_rate(self, step: int, steps: int) -> float:
        warm = min((step + 1) / max(self.warmup * steps, 1), 1)
        return warm * self.lr * 0.1 ** sum(step >= round(drop * steps) for drop in self.drops)
