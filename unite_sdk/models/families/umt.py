"""Unmasked Teacher: fixed positions and mean pooling, from pre-training or fine-tuned checkpoints."""

import argparse
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from unite_sdk.common.files import cache_folder
from unite_sdk.common.urls import looks_like_url, redact_url
from unite_sdk.errors import UniteError
from unite_sdk.models.decoders import Decoders
from unite_sdk.models.student import Student
from unite_sdk.models.vit import Architecture, Encoder
from unite_sdk.runs.downloads import download, is_web_url

if TYPE_CHECKING:
    from unite_sdk.models.clip import Clip, Prompts

_DECODERS = 6
_HEAD_STD = 2e-5
# The authors' scheduler leaves NumPy scalars in the optimiser's state, under NumPy 1's names or NumPy 2's.
_NUMPY_SCALARS = ("numpy.core.multiarray.scalar", "numpy._core.multiarray.scalar", "numpy.dtype")
Shapes = dict[str, tuple[int, ...]]


class UmtEncoder(Encoder):
    has_cls = False
    has_patch_bias = True
    quick_gelu = False
    norm_eps = 1e-6
    statistics = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        table = sinusoid_table(architecture.frames * architecture.grid**2, architecture.width)
        self.register_buffer("positions", table.unflatten(0, (architecture.frames, -1)), persistent=False)


class UmtStudent(Student):
    encoder_class = UmtEncoder

    @classmethod
    def pretrained(
        cls, weights: str, architecture: Architecture, guide: "Clip", prompts: "Prompts", layers: int
    ) -> tuple[Student, Decoders | None]:
        tensors, decoders = load_umt(weights, architecture, len(prompts), cache_folder() / "downloads")
        if architecture.trend:  # its head is fitted later
            tensors = {key: tensor for key, tensor in tensors.items() if not key.startswith("head.")}
        return cls(architecture, len(prompts)).start_from(tensors), decoders if layers == _DECODERS else None

    def pool(self, tokens: Tensor) -> Tensor:
        return self.norm(tokens.mean(dim=(1, 2)))


class UmtDecoders(Decoders):
    """They add positions before each map, and a norm after it."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture.width, architecture.embed_width, _DECODERS, UmtEncoder.norm_eps)
        self.norms = nn.ModuleList(nn.LayerNorm(architecture.embed_width, UmtEncoder.norm_eps) for _ in self.heads)
        self.requires_grad_(False)

    def _decode(self, layer: int, tokens: Tensor, positions: Tensor) -> Tensor:
        return self.norms[layer](self.heads[layer](tokens + positions))


def sinusoid_table(count: int, width: int) -> Tensor:
    """UMT's fixed positions: one-dimensional over the flat token number, sine and cosine interleaved."""
    channels = torch.arange(0, width, 2, dtype=torch.float64, device="cpu")
    angles = torch.arange(count, dtype=torch.float64, device="cpu")[:, None] / 10000 ** (channels / width)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1).float()


def load_umt(
    place: str, architecture: Architecture, classes: int, downloads: Path
) -> tuple[dict[str, Tensor], Decoders | None]:
    """A `Student`'s weights with a new head, and stage 1's decoders if the checkpoint has all of them."""
    found = {re.sub(r"^(module\.)?(backbone\.)?", "", key): tensor for key, tensor in _read(place, downloads).items()}
    decoder_count = len({key.split(".")[1] for key in found if key.startswith("clip_decoder.")})
    found = {key.removeprefix("encoder."): tensor.float() for key, tensor in found.items()}
    if decoder_count:
        ending = _pretraining_ending(architecture, decoder_count)
    else:
        ending = _finetuned_ending(architecture, found)
    _check(place, found, _backbone(architecture) | ending)

    weights = {
        "encoder.patch_embed.weight": found["patch_embed.proj.weight"].flatten(1),
        "encoder.patch_embed.bias": found["patch_embed.proj.bias"],
        "norm.weight": found.get("fc_norm.weight", torch.ones(architecture.width)),
        "norm.bias": found.get("fc_norm.bias", torch.zeros(architecture.width)),
        "head.weight": _HEAD_STD * torch.randn(classes, architecture.width),
        "head.bias": torch.zeros(classes),
    }
    for key, tensor in found.items():
        if key.endswith("q_bias"):  # UMT has no key bias; softmax cancels one anyway
            tensor = torch.cat([tensor, torch.zeros_like(tensor), found[key.replace("q_bias", "v_bias")]])
        if key.startswith("blocks.") and not key.endswith("v_bias"):
            weights["encoder." + re.sub(r"attn\.|mlp\.", "", key).replace("q_bias", "qkv.bias")] = tensor
    if decoder_count != _DECODERS:  # the authors' stage 3 keeps one, which it never uses
        return weights, None
    decoders = {
        re.sub(r"clip_decoder\.(\d+)\.(head|norm)", r"\2s.\1", key): tensor
        for key, tensor in found.items()
        if key in ending
    }
    return weights, UmtDecoders(architecture).adopt(decoders)


class _Skipped:
    """Stands in for a pickled object that we do not need, so that none of its code runs."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def _read(place: str, downloads: Path) -> dict[str, Tensor]:
    path = download(place, downloads) if is_web_url(place) else Path(place).expanduser()
    shown = _shown(place)
    try:
        with torch.serialization.safe_globals([argparse.Namespace, *((_Skipped, name) for name in _NUMPY_SCALARS)]):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise UniteError(f"Cannot read the student weights {shown}: {error.strerror}. Check the path or URL.") from None
    except Exception:
        if is_web_url(place):
            path.unlink(missing_ok=True)  # or an error page would be cached for good
        raise UniteError(
            f"{shown} is not a checkpoint of plain tensors, and nothing else is safe to load. "
            "If you trust it, load it yourself and save only its `model` entry."
        ) from None
    if isinstance(content, dict):
        content = content.get("model", content.get("module", content))
    if not isinstance(content, dict) or not all(isinstance(tensor, Tensor) for tensor in content.values()):
        raise UniteError(f"{shown} holds no state dict, at its top level or under `model` or `module`.")
    return content


def _shown(place: str) -> str:
    return redact_url(place) if looks_like_url(place) and not os.path.exists(place) else place


def _check(place: str, found: dict[str, Tensor], expected: Shapes) -> None:
    problems = [f"missing key {key}" for key in expected if key not in found]
    problems += [f"unexpected key {key}" for key in found if key not in expected]
    problems += [
        f"{key} has shape {tuple(found[key].shape)}, not {shape}"
        for key, shape in expected.items()
        if key in found and found[key].shape != shape
    ]
    if problems:
        more = f"; and {len(problems) - 5} more" if len(problems) > 5 else ""
        raise UniteError(
            f"{_shown(place)} is not a UMT checkpoint of the teacher's size: {'; '.join(problems[:5])}{more}."
        )


def _layer(name: str, *weight: int) -> Shapes:
    return {f"{name}.weight": weight, f"{name}.bias": weight[:1]}


def _backbone(architecture: Architecture) -> Shapes:
    width = architecture.width
    block = {"attn.q_bias": (width,), "attn.v_bias": (width,), "attn.qkv.weight": (3 * width, width)}
    block |= _layer("norm1", width) | _layer("attn.proj", width, width) | _layer("norm2", width)
    block |= _layer("mlp.fc1", architecture.mlp_width, width) | _layer("mlp.fc2", width, architecture.mlp_width)
    blocks = {f"blocks.{index}.{key}": size for index in range(architecture.depth) for key, size in block.items()}
    return _layer("patch_embed.proj", width, 3, 1, architecture.patch, architecture.patch) | blocks


def _pretraining_ending(architecture: Architecture, decoders: int) -> Shapes:
    ending = _layer("norm", architecture.width)
    for index in range(decoders):
        ending |= _layer(f"clip_decoder.{index}.head", architecture.embed_width, architecture.width)
        ending |= _layer(f"clip_decoder.{index}.norm", architecture.embed_width)
    return ending


def _finetuned_ending(architecture: Architecture, found: dict[str, Tensor]) -> Shapes:
    old_classes = len(found.get("head.weight", found.get("head.bias", [])))
    return _layer("fc_norm", architecture.width) | _layer("head", old_classes, architecture.width)
