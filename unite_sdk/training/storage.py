"""Tensors on disk. Everything is safetensors, so loading runs no code."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from unite_sdk.common.files import replacing
from unite_sdk.errors import UniteError


def save_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    on_host = {key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}
    with replacing(path) as scratch:
        scratch.touch()
        mode = scratch.stat().st_mode
        try:
            safetensors.torch.save_file(on_host, scratch)
        except SafetensorError as error:
            if not (cause := re.search(r"os error (\d+)", str(error))):
                raise
            raise OSError(int(cause[1]), os.strerror(int(cause[1])), str(path)) from None  # such as a full disk
        scratch.chmod(mode)  # the library's file is for its owner alone, and a server may run as someone else


def load_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load_file(path)
    except SafetensorError:
        raise UniteError(f"{path} is damaged. Delete it and run the same command again.") from None
