"""CLIP as a video network: a CLS token a frame, whose embeddings can be compared with sentences'."""

import re
from typing import TYPE_CHECKING

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unite_sdk.models.decoders import Decoders
from unite_sdk.models.student import Student
from unite_sdk.models.vit import Architecture, Encoder, Statistics

if TYPE_CHECKING:  # open_clip takes seconds to import, and a trained student does without it
    from unite_sdk.models.clip import Clip, Prompts

CLIP_LOGIT_SCALE = 100.0
_RENAMES = {
    r"^transformer\.resblocks": "encoder.blocks",
    r"ln_(\d)": r"norm\1",
    r"attn\.in_proj_": "qkv.",
    r"attn\.out_proj": "proj",
    r"mlp\.c_fc": "fc1",
    r"mlp\.c_proj": "fc2",
    "^ln_pre": "encoder.pre_norm",
    "^ln_post": "norm",
    "^class_embedding": "encoder.cls_token",
}


class ClipEncoder(Encoder):
    has_cls = True
    has_patch_bias = False
    quick_gelu = True
    norm_eps = 1e-5
    statistics = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)

    def __init__(self, architecture: Architecture, statistics: Statistics | None = None) -> None:
        super().__init__(architecture, statistics)
        self.cls_token = nn.Parameter(torch.zeros(architecture.width))
        self.positions = nn.Parameter(torch.zeros(architecture.grid**2, architecture.width))
        self.frame_positions = nn.Parameter(torch.zeros(architecture.frames, 1, architecture.width))
        self.pre_norm = nn.LayerNorm(architecture.width, self.norm_eps)

    def _embed(self, clips: Tensor, visible: Tensor | None) -> Tensor:
        tokens = super()._embed(clips, visible)
        tokens = torch.cat([self.cls_token.expand(*tokens.shape[:2], 1, -1), tokens], dim=2)
        return self.pre_norm(tokens + self.frame_positions)


class ClipStudent(Student):
    encoder_class = ClipEncoder
    logit_scale = CLIP_LOGIT_SCALE

    @classmethod
    def architecture_of(cls, weights: str, guide: Architecture) -> Architecture:
        from unite_sdk.models.clip import clip_architecture

        return clip_architecture(weights)

    @classmethod
    def pretrained(
        cls, weights: str, architecture: Architecture, guide: "Clip", prompts: "Prompts", layers: int
    ) -> tuple[Student, Decoders | None]:
        clip = guide.sibling(weights)
        tower = {key: tensor.clone() for key, tensor in tower_weights(clip, architecture).items()}
        projection = tower.pop("proj.weight")
        if not architecture.trend:
            head = {"head.weight": clip.embed_prompts(prompts), "head.bias": torch.zeros(len(prompts))}
            tower |= head | {"proj.weight": projection}
        student = cls(architecture, len(prompts)).start_from(tower)
        if clip is not guide:
            return student, None
        # The student is the guide so far, so the guide's own projection maps between them.
        maps = {key: tower[key] for key in ("norm.weight", "norm.bias")}
        for index in range(layers):
            maps[f"heads.{index}.weight"] = projection
            maps[f"heads.{index}.bias"] = torch.zeros(architecture.embed_width)
        return student, Decoders(architecture.width, architecture.embed_width, layers, ClipEncoder.norm_eps).adopt(maps)

    @classmethod
    def prompt_directions(cls, weights: str, guide: "Clip", prompts: "Prompts") -> Tensor:
        clip = guide.sibling(weights)
        return clip.embed_prompts(prompts) @ clip.projection

    def pool(self, tokens: Tensor) -> Tensor:
        return F.normalize(self.proj(self.norm(tokens).mean(dim=(1, 2))).float(), dim=-1)

    def _add_pooling(self) -> int:
        self.proj = nn.Linear(self.architecture.width, self.architecture.embed_width, bias=False)
        return self.architecture.embed_width


def tower_weights(clip: "Clip", architecture: Architecture) -> dict[str, Tensor]:
    """For an `encoder`, a `norm` and a `proj`, at the architecture's frame count and size."""
    weights = {}
    for key, tensor in clip.visual.state_dict().items():
        for pattern, replacement in _RENAMES.items():
            key = re.sub(pattern, replacement, key)
        weights[key] = tensor
    positions = weights.pop("positional_embedding")
    grid = positions[1:].T.reshape(1, -1, *clip.visual.grid_size)
    weights["encoder.positions"] = F.interpolate(grid, architecture.grid, mode="bicubic")[0].flatten(1).T.contiguous()
    weights["encoder.cls_token"] = weights["encoder.cls_token"] + positions[0]
    weights["encoder.frame_positions"] = torch.zeros(architecture.frames, 1, architecture.width)
    weights["encoder.patch_embed.weight"] = weights.pop("conv1.weight").flatten(1)
    weights["proj.weight"] = weights.pop("proj").T.contiguous()
    return weights
