"""Tensors and students on disk. Everything is safetensors, so loading runs no code."""

from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from unite_sdk.errors import UniteError
from unite_sdk.files import replacing
from unite_sdk.models.encoder import Architecture
from unite_sdk.models.student import Student
from unite_sdk.runtime.manifest import WEIGHTS, ModelFolder


def save_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    content = safetensors.torch.save({key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()})
    with replacing(path) as scratch:
        scratch.write_bytes(content)  # unlike `save_file`, this reports a full disk as an OSError


def load_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load_file(path)
    except SafetensorError:
        raise UniteError(f"{path} is damaged. Delete it and run the same command again.") from None


def load_student(model: ModelFolder) -> Student:
    manifest = model.manifest
    student = Student(Architecture.model_validate(manifest.architecture), len(manifest.classes))
    student.load_state_dict(load_tensors(model.verified(WEIGHTS)), assign=True)
    return student.eval()
