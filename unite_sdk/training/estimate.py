"""Guess a run's length from its arithmetic and this device's measured matrix rate."""

import time

import torch

from unite_sdk.config import CLEAN, Config
from unite_sdk.export.checks import CHECK_VIDEOS
from unite_sdk.models.encoder import Architecture
from unite_sdk.stages.masks import visible_count
from unite_sdk.training.device import autocast

# The share of the matrix rate that a whole run reaches: measured on a CPU, assumed on a GPU.
_EFFICIENCY = {"cpu": 0.75, "cuda": 0.3}
_FIXED_SECONDS = 60  # loading CLIP and tracing the ONNX graph
_TRAINED = 3  # a forward and a backward pass, in forward passes


def forward_flops(shape: Architecture, mask_ratio: float = 0) -> int:
    """For one clip, counting a multiply-add as two."""
    tokens = shape.frames * (visible_count(shape.grid**2, mask_ratio) + (shape.form == "clip"))
    per_token = shape.width * (4 * shape.width + 2 * shape.mlp_width + 2 * tokens)
    return 2 * tokens * (shape.depth * per_token + 3 * shape.patch**2 * shape.width)


def estimate_seconds(
    config: Config,
    student: Architecture,
    teacher: Architecture,
    sources: int,
    targets: int,
    device: torch.device,
) -> float:
    full, distill, selftrain = forward_flops(student), config.distill, config.selftrain
    guide = student.frames * forward_flops(teacher.model_copy(update={"size": student.size}))
    per_target_clip = _TRAINED * (selftrain.source_share * full + forward_flops(student, selftrain.mask_ratio))
    per_target_clip += guide * (selftrain.guided_masks and selftrain.augmentation != CLEAN)
    per_target_clip += full * (selftrain.rule != "fused")
    stages = {
        "distill": distill.total_steps(targets)
        * distill.batch
        * (guide + _TRAINED * forward_flops(student, distill.mask_ratio)),
        "finetune": config.finetune.total_steps(sources) * config.finetune.batch * _TRAINED * full,
        "selftrain": selftrain.total_steps(targets) * selftrain.batch * per_target_clip
        + selftrain.rounds * targets * full,
    }
    scoring = targets * (full + student.frames * forward_flops(teacher))
    checking = 2 * CHECK_VIDEOS * config.views.clips * config.views.crops * full
    flops = sum(stages[stage] for stage in config.stages) + scoring + checking
    return _FIXED_SECONDS + flops / (_EFFICIENCY[device.type] * _matrix_rate(device))


def _matrix_rate(device: torch.device) -> float:
    side = 4096 if device.type == "cuda" else 1024
    matrix, fastest = torch.ones(side, side, device=device), float("inf")
    with autocast(device):
        for _ in range(5):
            started = time.perf_counter()
            (matrix @ matrix)[0, 0].item()
            fastest = min(fastest, time.perf_counter() - started)
    return 2 * side**3 / fastest
