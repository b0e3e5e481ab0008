"""Frozen CLIP, applied to each frame alone.

Shapes are those of `vit.py`, with C classes and E embedding channels. Patches are reported on the student's grid,
which may be coarser than the teacher's.
"""

from collections import deque

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unite_sdk.models.clip import Clip, clip_architecture
from unite_sdk.models.families import FAMILIES
from unite_sdk.models.families.clip import CLIP_LOGIT_SCALE, ClipEncoder, tower_weights
from unite_sdk.models.protocols import Teacher
from unite_sdk.models.vit import Architecture, normalise_exposure, select_patches


class VitTeacher(nn.Module):
    """A plain ViT in our own layers, whose tokens can also guide stage 1. Those from one `clip` share its weights."""

    def __init__(self, clip: Clip, student: Architecture, size: int | None, normalises_exposure: bool) -> None:
        super().__init__()
        own = clip_architecture(clip.name)
        self.size = size or own.size
        self._grid = student.grid
        architecture = own.model_copy(update={"size": self.size, "normalise_exposure": normalises_exposure})
        with torch.device("meta"):
            # UMT's decoders were trained against a CLIP that was fed the student's statistics.
            self.encoder = ClipEncoder(architecture, FAMILIES[student.form].encoder_class.statistics)
            self.norm = nn.LayerNorm(own.width, ClipEncoder.norm_eps)
            self.proj = nn.Linear(own.width, own.embed_width, bias=False)
        self.load_state_dict(tower_weights(clip, architecture), assign=True)
        self.requires_grad_(False).to(clip.device)

    def forward(self, clips: Tensor, layers: int = 1, cls_only: bool = False) -> tuple[list[Tensor], Tensor]:
        """The last `layers` blocks' tokens, CLS first, and the last block's CLS attention `[B, T, P]`."""
        outputs = list(deque(self.encoder.layers(clips, cls_only=cls_only), maxlen=layers + 1))
        attention = self.encoder.last_block.cls_attention(outputs[-2].flatten(0, 1)).unflatten(0, clips.shape[:2])
        return outputs[-layers:], self._regrid(attention[..., None])[..., 0]

    def embed(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        (tokens,), attention = self(clips, cls_only=True)
        return self._project(tokens[:, :, 0]), attention

    def targets(self, tokens: Tensor, visible: Tensor, with_cls: bool) -> Tensor:
        """One layer's unit-length embeddings at the visible patches."""
        chosen = select_patches(self._regrid(tokens[:, :, 1:]), visible)
        return self._project(torch.cat([tokens[:, :, :1], chosen], dim=2) if with_cls else chosen)

    def _project(self, tokens: Tensor) -> Tensor:
        return F.normalize(self.proj(self.norm(tokens)).float(), dim=-1)

    def _regrid(self, patches: Tensor) -> Tensor:
        grid = self.encoder.architecture.grid
        if grid == self._grid:
            return patches
        maps = patches.flatten(0, 1).transpose(1, 2).unflatten(2, (grid, grid))
        return F.adaptive_avg_pool2d(maps, self._grid).flatten(2).transpose(1, 2).unflatten(0, patches.shape[:2])


class OpenClipTeacher(nn.Module):
    """Any other open_clip model. It need not have patches, so the attention is the `guide`'s."""

    def __init__(self, clip: Clip, guide: VitTeacher, normalises_exposure: bool) -> None:
        super().__init__()
        self.visual = clip.visual.requires_grad_(False)
        self.guide = guide
        self._normalises_exposure = normalises_exposure
        preprocessing = clip.visual.preprocess_cfg
        self.size = int(torch.tensor(preprocessing["size"]).max())
        self._mean, self._std = (torch.tensor(preprocessing[key], device=clip.device) for key in ("mean", "std"))

    def embed(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        frames = clips.flatten(0, 1)
        _, attention = self.guide.embed(
            F.interpolate(frames, self.guide.size, mode="area").unflatten(0, clips.shape[:2])
        )
        if self._normalises_exposure:
            frames = normalise_exposure(clips.flatten(3)).view_as(frames)
        embeddings = self.visual((frames - self._mean[:, None, None]) / self._std[:, None, None])
        return F.normalize(embeddings.float(), dim=-1).unflatten(0, clips.shape[:2]), attention


class ZeroShot(nn.Module):
    """A teacher that labels, given each class's embedding `[C, E]`."""

    def __init__(self, teacher: Teacher, class_embeddings: Tensor) -> None:
        super().__init__()
        self.teacher = teacher
        self.class_embeddings = nn.Parameter(class_embeddings, requires_grad=False)

    def forward(self, clips: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The mean of the frames' softmax `[B, C]`, their mean embedding `[B, E]`, and attention `[B, T, P]`."""
        frames, attention = self.teacher.embed(clips)
        with torch.autocast(clips.device.type, enabled=False):  # half precision is too coarse for these logits
            logits = CLIP_LOGIT_SCALE * F.linear(frames, self.class_embeddings)
        return logits.softmax(dim=-1).mean(dim=1), F.normalize(frames.mean(dim=1), dim=-1), attention

    def probabilities(self, clips: Tensor) -> Tensor:
        return self(clips)[0]
