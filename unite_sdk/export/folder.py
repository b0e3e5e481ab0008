"""Start a `model/` folder, from trained weights or from another folder."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from unite_sdk.errors import UniteError
from unite_sdk.files import replacing
from unite_sdk.runtime.manifest import WEIGHTS, Manifest, ModelFolder

if TYPE_CHECKING:
    from torch import Tensor


def save_model(path: Path, manifest: Manifest, weights: Mapping[str, "Tensor"]) -> ModelFolder:
    from unite_sdk.models.storage import save_tensors  # copying a model needs no PyTorch

    save_tensors(path / WEIGHTS, weights)
    model = ModelFolder(path, manifest)
    model.record(WEIGHTS)
    return model


def copy_model(model: ModelFolder, path: Path) -> ModelFolder:
    if path.resolve() == model.path.resolve():
        return model
    require_empty(path)
    for name in filter(model.has, model.manifest.files):
        with replacing(path / name) as scratch:
            shutil.copyfile(model.path / name, scratch)
    copy = ModelFolder(path, model.manifest.model_copy(deep=True))
    copy.save()
    return copy


def require_empty(path: Path) -> None:
    if path.exists() and any(path.iterdir()):
        raise UniteError(f"{path} is not empty. Export to a new folder.")
