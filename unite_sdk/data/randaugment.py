"""RandAugment on the device: drawn per clip on the host, applied to a whole batch op by op.

Shapes: clips [B, T, 3, S, S] from 0 to 1; strength [B, 1, 1, 1, 1] from -1 to 1.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
import torchvision.transforms.v2.functional as vision
from torch import Tensor

SKIP = -1


def _away_from(base: Tensor, clips: Tensor, strength: Tensor) -> Tensor:
    return torch.lerp(base, clips, 1 + 0.9 * strength).clamp(0, 1)


def _smoothed(clips: Tensor) -> Tensor:
    """PIL's smoothing filter. torchvision's sends its kernel to the device in every call, and waits for that."""
    smooth, inner = clips.clone(), (..., slice(1, -1), slice(1, -1))
    smooth[inner] = (4 * clips[inner] + F.avg_pool3d(clips, (1, 3, 3), 1, divisor_override=1)) / 13
    return smooth


def _warp(clips: Tensor, *entries: Tensor | float) -> Tensor:
    """Resample by each clip's 2 x 3 matrix. What comes from outside the frame is the clip's mean colour."""
    zero = clips.new_zeros(len(clips), 1, 1, 1, 1)
    matrices = torch.stack([zero + entry for entry in entries], dim=-1).view(-1, 2, 3)
    fill = clips.mean(dim=(1, 3, 4), keepdim=True)
    planes = (clips - fill).flatten(1, 2)
    grid = F.affine_grid(matrices, list(planes.shape), align_corners=False)
    return F.grid_sample(planes, grid, align_corners=False).view_as(clips) + fill


def _rotate(clips: Tensor, strength: Tensor) -> Tensor:
    angle = strength * math.radians(30)
    return _warp(clips, angle.cos(), -angle.sin(), 0, angle.sin(), angle.cos(), 0)


def _posterise(clips: Tensor, strength: Tensor) -> Tensor:
    step = 2 ** (4 + (4 * strength.abs()).floor())
    return ((clips * 255).round() / step).floor() * step / 255


def _across_frames(operation: Callable[[Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    """Run a histogram op on the frames joined into one picture, so that it adds no flicker and hides no change."""

    def apply(clips: Tensor, _: Tensor) -> Tensor:
        joined = clips.transpose(1, 2).flatten(2, 3)
        return operation(joined).unflatten(2, (clips.shape[1], -1)).transpose(1, 2)

    return apply


_GENTLE: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "autocontrast": _across_frames(vision.autocontrast),
    "equalise": _across_frames(vision.equalize),
    "colour": lambda clips, strength: _away_from(vision.rgb_to_grayscale(clips), clips, strength),
    "contrast": lambda clips, strength: _away_from(clips.mean((1, 2, 3, 4), keepdim=True), clips, strength),
    "brightness": lambda clips, strength: _away_from(torch.zeros_like(strength), clips, strength),
    "sharpness": lambda clips, strength: _away_from(_smoothed(clips), clips, strength),
    "rotate": _rotate,
    "shear_x": lambda clips, strength: _warp(clips, 1, 0.3 * strength, 0, 0, 1, 0),
    "shear_y": lambda clips, strength: _warp(clips, 1, 0, 0, 0.3 * strength, 1, 0),
    "translate_x": lambda clips, strength: _warp(clips, 1, 0, 0.9 * strength, 0, 1, 0),
    "translate_y": lambda clips, strength: _warp(clips, 1, 0, 0, 0, 1, 0.9 * strength),
}
# These swap light for dark or blank a dim clip, which changes labels such as "lamp on".
_HARSH: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "invert": lambda clips, _: 1 - clips,
    "posterise": _posterise,
    "solarise": lambda clips, strength: torch.where(clips < 1 - strength.abs(), clips, 1 - clips),
    "solarise_add": lambda clips, strength: clips + (clips < 0.5) * strength.abs() * 110 / 255,
}
OPERATIONS = _GENTLE | _HARSH


def draw_operations(
    rng: np.random.Generator, count: int, magnitude: float, harsh: bool
) -> tuple[np.ndarray, np.ndarray]:
    """One clip's `count` op numbers, each `SKIP` half of the time, and their signed strengths."""
    chosen = rng.integers(len(OPERATIONS if harsh else _GENTLE), size=count)
    strengths = rng.normal(magnitude, 0.5, count).clip(0, 10) / 10 * rng.choice([-1, 1], count)
    return np.where(rng.random(count) < 0.5, chosen, SKIP), strengths.astype(np.float32)


def apply_operations(clips: Tensor, operations: np.ndarray, strengths: Tensor) -> Tensor:
    """In place. `operations` `[B, count]` stays on the host, so that grouping clips needs no device sync."""
    for turn in range(operations.shape[1]):
        for number, operation in enumerate(OPERATIONS.values()):
            if len(rows := np.flatnonzero(operations[:, turn] == number)):
                chosen = torch.from_numpy(rows).to(clips.device, non_blocking=True)
                clips[chosen] = operation(clips[chosen], strengths[chosen, turn].view(-1, 1, 1, 1, 1))
    return clips
