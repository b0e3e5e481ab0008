"""One ViT, whose attention spans a clip or a frame. Each family of weights gives it its own embedding.

Shapes: B clips, T frames, S pixels a side, P patches a frame, K visible patches a frame, D channels.
    clips       [B, T, 3, S, S], RGB from 0 to 1
    visible     [B, T, K], patch numbers within each frame
    path_draws  [B, depth, 2], uniform numbers that decide drop path for each residual branch
    tokens      [B, T, K, D]; a frame's CLS token, if there is one, comes first, making K + 1
"""

from collections import deque
from collections.abc import Iterator
from typing import Literal, cast

import torch
import torch.nn.functional as F
from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from unite_sdk.models.attention import attend, is_tracing, split_heads
from unite_sdk.training.compiling import compile_each

Statistics = tuple[tuple[float, ...], tuple[float, ...]]
"""The colours' means and deviations."""

_QUICK = 1.702


class Architecture(BaseModel):
    """Everything needed to rebuild a network before loading its weights. Stored in the manifest."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    form: str
    """The family of weights."""
    width: int
    depth: int
    heads: int
    mlp_width: int
    embed_width: int
    patch: int
    frames: int
    size: int
    normalise_exposure: bool = False
    motion: bool = False
    attention: Literal["clip", "frame"] = "clip"
    trend: bool = False
    """Whether the head reads the frames' course in time, and not only their mean."""

    @property
    def grid(self) -> int:
        return self.size // self.patch


class Encoder(nn.Module):
    """A `Backbone`. A subclass sets the traits below, and has `positions` for a frame's patches."""

    has_cls: bool
    has_patch_bias: bool
    quick_gelu: bool
    norm_eps: float
    statistics: Statistics
    mean: Tensor
    std: Tensor
    positions: Tensor

    def __init__(self, architecture: Architecture, statistics: Statistics | None = None) -> None:
        super().__init__()
        self.architecture = architecture
        self.drop_path = 0.0
        self.recompute = False
        pixels = architecture.patch**2
        self.patch_embed = PatchEmbedding(3 * pixels, architecture.width, bias=self.has_patch_bias)
        blocks = (Block(architecture, self.norm_eps, self.quick_gelu) for _ in range(architecture.depth))
        self.blocks = nn.ModuleList(blocks)
        # Constants name their device because networks are built on `meta`, to skip random initialisation.
        for name, values in zip(("mean", "std"), statistics or self.statistics, strict=True):
            self.register_buffer(name, torch.tensor(values, device="cpu").repeat(pixels), persistent=False)

    def forward(self, clips: Tensor, visible: Tensor | None = None, path_draws: Tensor | None = None) -> Tensor:
        return deque(self.layers(clips, visible, path_draws, cls_only=self.has_cls), maxlen=1)[0]

    @property
    def last_block(self) -> "Block":
        return cast(Block, self.blocks[-1])

    def layers(
        self,
        clips: Tensor,
        visible: Tensor | None = None,
        path_draws: Tensor | None = None,
        cls_only: bool = False,
    ) -> Iterator[Tensor]:
        tokens = self._embed(clips, visible)
        frames, per_frame = tokens.shape[1:3]
        is_joint = self.architecture.attention == "clip"
        # Runtimes fuse more into a product with three axes.
        tokens = tokens.flatten(1, 2) if is_joint else tokens.flatten(0, 1)
        if path_draws is not None and not is_joint:
            path_draws = path_draws.repeat_interleave(frames, dim=0)
        for block, paths in zip(self.blocks, self._paths(path_draws), strict=True):
            arguments = tokens, paths, per_frame if cls_only and block is self.last_block else 1
            recomputes = self.recompute and torch.is_grad_enabled()
            tokens = checkpoint(block, *arguments, use_reentrant=False) if recomputes else block(*arguments)
            yield tokens.unflatten(1, (frames, -1)) if is_joint else tokens.unflatten(0, (-1, frames))

    def compile_blocks(self) -> None:
        """One graph serves every block and shape, so this starts far sooner than compiling the whole network.

        The last block mostly computes the CLS tokens alone, which is too little to repay a graph of its own.
        """
        compile_each(self.blocks[:-1])

    def positions_of(self, visible: Tensor | None) -> Tensor:
        if visible is None:
            return self.positions
        return select_patches(self.positions.expand(*visible.shape[:2], -1, -1), visible)

    def _paths(self, draws: Tensor | None) -> list[Tensor | None]:
        """For each block, the factors `[B, 2]` on its branches: 0 where dropped, and above 1 to make up for that."""
        if draws is None or not self.drop_path:
            return [None] * self.architecture.depth
        rates = torch.linspace(0, self.drop_path, self.architecture.depth, device=draws.device)[:, None]
        return list(((draws >= rates) / (1 - rates)).transpose(0, 1).contiguous())

    def _embed(self, clips: Tensor, visible: Tensor | None) -> Tensor:
        patches = cut_patches(clips, self.architecture.patch)
        if self.architecture.normalise_exposure:
            patches = normalise_exposure(patches)
        if visible is not None:
            patches = select_patches(patches, visible)
        return self.patch_embed((patches - self.mean) / self.std) + self.positions_of(visible)


class PatchEmbedding(nn.Linear):
    """Its weights are stored as a convolution's are, colour by colour. A patch has its colours interleaved."""

    def forward(self, patches: Tensor) -> Tensor:
        return F.linear(patches, self.weight.unflatten(1, (3, -1)).mT.flatten(1), self.bias)


class Block(nn.Module):
    def __init__(self, architecture: Architecture, norm_eps: float, quick_gelu: bool) -> None:
        super().__init__()
        width = architecture.width
        self.heads = architecture.heads
        self.quick_gelu = quick_gelu
        self.norm1 = nn.LayerNorm(width, norm_eps)
        self.qkv = nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width)
        self.norm2 = nn.LayerNorm(width, norm_eps)
        self.fc1 = nn.Linear(width, architecture.mlp_width)
        self.fc2 = nn.Linear(architecture.mlp_width, width)

    def forward(self, tokens: Tensor, paths: Tensor | None, stride: int) -> Tensor:
        """On `[B, tokens, D]`. All are attended to, but only every `stride`-th is computed and returned."""

        def add(residual: Tensor, branch: Tensor, number: int) -> Tensor:
            return residual + branch if paths is None else residual.addcmul(branch, paths[:, number, None, None])

        tokens = add(_every(tokens, stride), self._attention(tokens, stride), 0)
        return add(tokens, self._mlp(tokens), 1)

    def cls_attention(self, tokens: Tensor) -> Tensor:
        """How much a single frame's CLS token attends to each patch, averaged over heads: `[B, P]`."""
        normed, width = self.norm1(tokens), tokens.shape[-1]
        (query_weight, key_weight, _), query_bias = self.qkv.weight.chunk(3), self.qkv.bias[:width]
        query = split_heads(F.linear(normed[:, :1], query_weight, query_bias), self.heads)
        key = split_heads(F.linear(normed, key_weight), self.heads)  # softmax cancels a key bias
        scores = query @ key.transpose(2, 3) / query.shape[-1] ** 0.5
        return scores.float().softmax(dim=-1).mean(dim=1)[:, 0, 1:]

    def _attention(self, tokens: Tensor, stride: int) -> Tensor:
        query, key, value = self.qkv(self.norm1(tokens)).chunk(3, dim=-1)
        return self.proj(attend(_every(query, stride), key, value, self.heads))

    def _mlp(self, tokens: Tensor) -> Tensor:
        if not self.quick_gelu:
            return self.fc2(F.gelu(self.fc1(self.norm2(tokens))))
        if is_tracing():  # runtimes know QuickGELU in this form, and fuse it into the product
            hidden = self.fc1(self.norm2(tokens))
            return self.fc2(hidden * (_QUICK * hidden).sigmoid())
        # QuickGELU is SiLU(a x) / a. With both factors on the narrow side, the wide tensor is passed over once.
        hidden = F.silu(F.linear(_QUICK * self.norm2(tokens), self.fc1.weight, _QUICK * self.fc1.bias))
        return F.linear(hidden, self.fc2.weight, _QUICK * self.fc2.bias) / _QUICK


def narrow_weights(network: nn.Module, dtype: torch.dtype) -> None:
    """For a network that only predicts: round its encoders' matrices once, where autocast would in every pass."""
    for encoder in (module for module in network.modules() if isinstance(module, Encoder)):
        for layer in encoder.modules():
            if isinstance(layer, nn.Linear):
                layer.to(dtype)


def _every(tokens: Tensor, stride: int) -> Tensor:
    return tokens if stride == 1 else tokens[:, ::stride]


def cut_patches(clips: Tensor, patch: int) -> Tensor:
    """`[B, T, P, patch * patch * 3]`. Colours stay interleaved, as they arrive, so an export copies whole rows."""
    rows = clips.permute(0, 1, 3, 4, 2).flatten(3)
    cells = rows.unflatten(3, (-1, 3 * patch)).unflatten(2, (-1, patch))
    return cells.transpose(3, 4).flatten(4).flatten(2, 3)


def select_patches(tokens: Tensor, visible: Tensor) -> Tensor:
    return tokens.gather(2, visible[..., None].expand(-1, -1, -1, tokens.shape[-1]))


def normalise_exposure(patches: Tensor) -> Tensor:
    """Give every clip the brightness and contrast of an ordinary photograph. Changes within a clip remain."""
    centred = patches - _clip_mean(patches)
    contrast = _clip_mean(centred * centred).sqrt().clamp(min=0.02)  # the floor keeps noise from filling a blank
    return (centred * (0.22 / contrast) + 0.42).clamp(0, 1)


def _clip_mean(patches: Tensor) -> Tensor:
    """An axis at a time. A runtime may add one value after another, and a whole clip's sum would round them away."""
    return patches.mean(dim=3, keepdim=True).mean(dim=2, keepdim=True).mean(dim=1, keepdim=True)
