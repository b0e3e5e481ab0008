"""Guess a run's length from its arithmetic and this device's measured matrix rate."""

import timeit

import torch

from unite_sdk.data.settings import CLEAN
from unite_sdk.export.checks import CHECK_VIDEOS, EARLY_EXIT_VIDEOS
from unite_sdk.methods.unite.config import Config
from unite_sdk.models.families import FAMILIES
from unite_sdk.models.masks import visible_count
from unite_sdk.models.vit import Architecture
from unite_sdk.training.device import autocast

# The share of the matrix rate that a whole run reaches: measured on a CPU, assumed on a GPU.
_EFFICIENCY = {"cpu": 0.75, "cuda": 0.3}
_FIXED_SECONDS = 60  # loading CLIP and tracing the ONNX graph
_SELECTED = 0.8


def forward_flops(architecture: Architecture, mask_ratio: float = 0) -> int:
    """For one clip, counting a multiply-add as two."""
    per_frame = visible_count(architecture.grid**2, mask_ratio) + FAMILIES[architecture.form].encoder_class.has_cls
    tokens = architecture.frames * per_frame
    attended = tokens if architecture.attention == "clip" else per_frame
    per_token = architecture.width * (4 * architecture.width + 2 * architecture.mlp_width + 2 * attended)
    return 2 * tokens * (architecture.depth * per_token + 3 * architecture.patch**2 * architecture.width)


def stage_flops(config: Config, student: Architecture, teacher: Architecture) -> dict[str, float]:
    """For one clip of each stage's batch."""
    full, selftrain = forward_flops(student), config.selftrain
    passes = 3 if config.student.matrix_rate else 2  # forward, backward, and the matrices' gradients
    guide = student.frames * forward_flops(teacher.model_copy(update={"size": student.size}))
    masked = passes * forward_flops(student, selftrain.mask_ratio)
    masked += guide * (selftrain.guided_masks and selftrain.augmentation != CLEAN and not student.trend)
    on_target = _SELECTED * masked if selftrain.rule == "fused" else masked + full
    return {
        "distill": guide + passes * forward_flops(student, config.distill.mask_ratio),
        "finetune": passes * full,
        "selftrain": passes * selftrain.source_share * full + on_target,
    }


def estimate_seconds(
    config: Config,
    student: Architecture,
    teacher: Architecture,
    sources: int,
    targets: int,
    device: torch.device,
) -> float:
    full, per_clip = forward_flops(student), stage_flops(config, student, teacher)
    schedules = {
        "distill": (config.distill, targets),
        "finetune": (config.finetune, sources),
        "selftrain": (config.selftrain, targets),
    }
    stages = {
        name: plan.total_steps(videos) * plan.batch * per_clip[name] for name, (plan, videos) in schedules.items()
    }
    video = min(config.views.scored, config.views.clips * config.views.crops) * full
    stages["selftrain"] += (config.selftrain.rounds + 1) * targets * video
    scoring = (targets + min(sources, config.head_videos)) * video
    calibrating = min(EARLY_EXIT_VIDEOS[device.type], targets) * config.views.clips * config.views.crops
    checking = CHECK_VIDEOS["fp32"] * full
    if config.stages:  # a quick run exports one precision, and calibrates nothing
        checking += (2 * CHECK_VIDEOS["int8"] + calibrating) * full
    flops = sum(stages[stage] for stage in config.stages) + scoring + checking
    return _FIXED_SECONDS + flops / (_EFFICIENCY[device.type] * matrix_rate(device))


def matrix_rate(device: torch.device) -> float:
    """FLOP a second, at the precision of training."""
    side, products = (4096, 16) if device.type == "cuda" else (1024, 1)
    values = torch.randn(side, side, generator=torch.Generator(device).manual_seed(0), device=device)
    with autocast(device):
        matrix = values @ values

    def multiply() -> None:
        for _ in range(products):
            product = matrix @ matrix
        product[0, 0].item()  # waits for the device

    return 2 * products * side**3 / min(timeit.repeat(multiply, number=1, repeat=10))
