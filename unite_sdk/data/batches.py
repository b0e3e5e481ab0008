"""A batch of clips: uint8 pixels and their random draws from the host, augmented on the device.

Shapes: B clips, T frames, S pixels a side, P patches a frame.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch
from torch import Tensor

from unite_sdk.data.randaugment import SKIP, apply_operations

NOISE_OFFSETS = 1 << 20
_NOISE_MEAN, _NOISE_STD = 0.45, 0.225  # unit noise once normalised


@dataclass(frozen=True)
class Batch:
    size: int
    indices: Tensor
    """`[B]`, each clip's position among the loader's videos."""
    videos: np.ndarray
    """The same, on the host."""
    pixels: Tensor
    """uint8 `[B, T, S, S, 3]`."""
    flips: Tensor
    operations: np.ndarray
    strengths: Tensor
    erase_boxes: Tensor
    """`[B, 4]`, empty where nothing is erased."""
    noise_offsets: Tensor
    path_draws: Tensor
    """Uniform `[B, depth, 2]`."""
    mask_draws: Tensor
    """Uniform `[B, T, P]`."""
    may_flip: bool
    may_erase: bool

    def to(self, device: torch.device) -> "Batch":
        tensors = {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}
        return replace(self, **{name: value.to(device, non_blocking=True) for name, value in tensors.items()})  # type: ignore[arg-type]

    def subset(self, rows: np.ndarray) -> "Batch":
        on_device = torch.from_numpy(rows).to(self.pixels.device, non_blocking=True)
        columns = {
            name: value[rows if isinstance(value, np.ndarray) else on_device]
            for name, value in vars(self).items()
            if isinstance(value, Tensor | np.ndarray)
        }
        return replace(self, **columns)  # type: ignore[arg-type]

    def clips(self) -> Tensor:
        """`[B, T, 3, S, S]` from 0 to 1. Every frame of a clip gets the same treatment."""
        with torch.autocast("cuda" if self.pixels.is_cuda else "cpu", enabled=False):
            clips = self.pixels.permute(0, 1, 4, 2, 3).contiguous() / 255
            if self.may_flip:
                clips = torch.where(self.flips.view(-1, 1, 1, 1, 1), clips.flip(-1), clips)
            if (self.operations != SKIP).any():
                clips = apply_operations(clips, self.operations, self.strengths)
            return self._erased(clips) if self.may_erase else clips

    def _erased(self, clips: Tensor) -> Tensor:
        left, top, width, height = self.erase_boxes.view(-1, 4, 1, 1, 1, 1).unbind(1)
        x = torch.arange(self.size, device=clips.device)
        inside = (x >= left) & (x < left + width) & (x[:, None] >= top) & (x[:, None] < top + height)
        length = clips[0].numel()
        noise = _noise(length, clips.device).unfold(0, length, 1)[self.noise_offsets]
        return torch.where(inside, noise.view_as(clips), clips)


@cache
def _noise(length: int, device: torch.device) -> Tensor:
    """Clips take windows of this at their own offsets: noise per sample, with nothing to draw or send."""
    noise = torch.randn(length + NOISE_OFFSETS, generator=torch.Generator().manual_seed(0))
    return (_NOISE_MEAN + _NOISE_STD * noise).clamp(0, 1).to(device)
