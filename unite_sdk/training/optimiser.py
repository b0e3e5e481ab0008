"""AdamW with layer-wise decay, and its learning rate as a function of the step."""

import math
import re

import torch

from unite_sdk.config import Schedule
from unite_sdk.models.student import Student

_NEW_PARAMETERS = ("head.", "motion.", "encoder.frame_positions")


def build_optimiser(student: Student, schedule: Schedule) -> torch.optim.AdamW:
    groups: dict[tuple[float, float], list[torch.Tensor]] = {}
    for name, parameter in student.named_parameters():
        decays = parameter.ndim > 1 and "positions" not in name
        key = lr_scale(name, student.shape.depth, schedule), schedule.weight_decay if decays else 0.0
        groups.setdefault(key, []).append(parameter)
    return torch.optim.AdamW(
        [{"params": params, "scale": scale, "weight_decay": decay} for (scale, decay), params in groups.items()],
        betas=(0.9, schedule.beta2),
        fused=True,
    )


def lr_scale(name: str, depth: int, schedule: Schedule) -> float:
    """1 after the blocks, `layer_decay` for the last block, and so on down to the patch embedding."""
    if name.startswith(_NEW_PARAMETERS):
        return (schedule.head_lr or schedule.lr) / schedule.lr
    if block := re.match(r"encoder\.blocks\.(\d+)", name):
        return schedule.layer_decay ** (depth - int(block[1]))
    return schedule.layer_decay ** (depth + 1) if name.startswith("encoder.") else 1.0


def learning_rate(step: int, steps: int, schedule: Schedule) -> float:
    """Linear warm-up, then a cosine down to `min_lr`."""
    warmup = int(schedule.warmup * steps)
    if step < warmup:
        return schedule.lr * (step + 1) / warmup
    floor = min(schedule.min_lr, schedule.lr)
    return floor + (schedule.lr - floor) * (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
