"""Frozen CLIP, applied to each frame alone.

Shapes are those of `encoder.py`, with C classes, E embedding channels and L layers. Patches are
reported on the student's grid, which may be coarser than the teacher's.
"""

from collections import deque

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unite_sdk.models.encoder import select_patches
from unite_sdk.models.student import Student


class Teacher(nn.Module):
    def __init__(self, network: Student, student_grid: int) -> None:
        super().__init__()
        self.network = network.requires_grad_(False).eval()
        self.size = network.shape.size
        self._grid = student_grid

    def forward(self, clips: Tensor, layers: int = 1, cls_only: bool = False) -> tuple[list[Tensor], Tensor]:
        """The last `layers` blocks' tokens, CLS first, and the last block's CLS attention `[B, T, P]`."""
        encoder, clip_axes = self.network.encoder, clips.shape[:2]
        frames = clips.flatten(0, 1)[:, None]
        outputs = list(deque(encoder.layers(frames, cls_only=cls_only), maxlen=layers + 1))
        attention = encoder.last_block.cls_attention(outputs[-2])
        return (
            [tokens[:, 0].unflatten(0, clip_axes) for tokens in outputs[-layers:]],
            self._regrid(attention.unflatten(0, clip_axes)[..., None])[..., 0],
        )

    def targets(self, tokens: Tensor, visible: Tensor, with_cls: bool) -> Tensor:
        """One layer's unit-length embeddings at the visible patches."""
        chosen = select_patches(self._regrid(tokens[:, :, 1:]), visible)
        return self._embed(torch.cat([tokens[:, :, :1], chosen], dim=2) if with_cls else chosen)

    def zero_shot(self, clips: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The mean of the frames' softmax `[B, C]`, their mean embedding `[B, E]`, and attention `[B, T, P]`."""
        (tokens,), attention = self(clips, cls_only=True)
        frames = self._embed(tokens[:, :, 0])
        probabilities = self.network.classify(frames, clips).softmax(dim=-1).mean(dim=1)
        return probabilities, F.normalize(frames.mean(dim=1), dim=-1), attention

    def probabilities(self, clips: Tensor) -> Tensor:
        return self.zero_shot(clips)[0]

    def _embed(self, tokens: Tensor) -> Tensor:
        return F.normalize(self.network.proj(self.network.norm(tokens)).float(), dim=-1)

    def _regrid(self, patches: Tensor) -> Tensor:
        grid = self.network.shape.grid
        if grid == self._grid:
            return patches
        maps = patches.flatten(0, 1).transpose(1, 2).unflatten(2, (grid, grid))
        return F.adaptive_avg_pool2d(maps, self._grid).flatten(2).transpose(1, 2).unflatten(0, patches.shape[:2])
