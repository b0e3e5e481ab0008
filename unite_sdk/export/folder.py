"""Start a `model/` folder, from trained weights or from another folder."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from unite_sdk.common.files import PARTIAL_SUFFIX, remove_scratch_folders, replacing
from unite_sdk.errors import UniteError
from unite_sdk.runtime.manifest import MANIFEST, WEIGHTS, Manifest, ModelFolder, graph_name

if TYPE_CHECKING:
    from torch import Tensor

_LOCK = ".unite-lock"


def save_model(path: Path, manifest: Manifest, weights: Mapping[str, "Tensor"]) -> ModelFolder:
    from unite_sdk.training.storage import save_tensors  # copying a model needs no PyTorch

    save_tensors(path / WEIGHTS, weights)
    model = ModelFolder(path, manifest)
    model.record(WEIGHTS)
    return model


def copy_model(model: ModelFolder, path: Path, only_precision: str | None = None) -> ModelFolder:
    """To a new folder, or to one that an earlier copy of the same model began."""
    if path.resolve() == model.path.resolve() and only_precision in {None, model.manifest.only_precision}:
        return model
    manifest = _slimmed(model.manifest, only_precision) if only_precision else model.manifest.model_copy(deep=True)
    manifest.files = {name: digest for name, digest in manifest.files.items() if model.has(name)}
    copy = _earlier_copy(manifest, path) or ModelFolder(path, manifest)
    copy.save()  # first, since it is what marks the folder as this copy
    for name, digest in copy.manifest.files.items():
        if not copy.has(name) and manifest.files.get(name) == digest:
            with replacing(path / name) as scratch:
                shutil.copyfile(model.verified(name), scratch)
    return copy


@contextmanager
def exclusively(model: ModelFolder) -> Iterator[ModelFolder]:
    """The folder as it is once every other export has finished with it."""
    from filelock import FileLock  # like all that changes a model, it comes with the full SDK only

    with FileLock(model.path / _LOCK):
        remove_scratch_folders(model.path)
        yield ModelFolder.open(model.path)


def require_empty(path: Path) -> None:
    if path.exists() and any(entry.suffix != PARTIAL_SUFFIX for entry in path.iterdir()):
        raise UniteError(f"{path} is not empty. Export to a new folder.")


def _slimmed(manifest: Manifest, precision: str) -> Manifest:
    graphs = {graph_name(precision), graph_name(precision, fused=True)}
    files = {name: digest for name, digest in manifest.files.items() if name in graphs}
    return manifest.model_copy(update={"files": files, "only_precision": precision}, deep=True)


def _earlier_copy(manifest: Manifest, path: Path) -> ModelFolder | None:
    if (path / MANIFEST).is_file():
        there = ModelFolder.open(path)
        origin = graph_name(manifest.only_precision) if manifest.only_precision else WEIGHTS
        is_same_kind = there.manifest.only_precision == manifest.only_precision
        if is_same_kind and there.manifest.files.get(origin, "absent") == manifest.files.get(origin):
            for leftover in path.glob(f"model.*{PARTIAL_SUFFIX}"):
                leftover.unlink()
            return there
    require_empty(path)
    return None
