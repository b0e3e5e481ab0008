"""The models that a run chose among. Each is stored as what sets it apart from the kept one."""

from collections.abc import Mapping
from pathlib import Path

from torch import Tensor

from unite_sdk.common.files import write_text
from unite_sdk.errors import UsageError
from unite_sdk.export.folder import require_empty, save_model
from unite_sdk.runtime.manifest import MANIFEST, WEIGHTS, Manifest, ModelFolder
from unite_sdk.training.storage import load_tensors, save_tensors

CANDIDATES = "candidates"


def store_candidate(
    run: Path, name: str, manifest: Manifest, weights: Mapping[str, Tensor], kept: Mapping[str, Tensor]
) -> None:
    differing = {key: tensor for key, tensor in weights.items() if not tensor.equal(kept[key])}
    save_tensors(run / CANDIDATES / f"{name}.safetensors", differing)
    write_text(run / CANDIDATES / f"{name}.json", manifest.model_dump_json())


def open_candidate(kept: ModelFolder, name: str) -> ModelFolder:
    """Its own model folder, beside the kept model's. It has no graphs until it is exported."""
    run = kept.path.absolute().parent
    stored = {path.stem: path for path in sorted((run / CANDIDATES).glob("*.json"))}
    if not stored:
        raise UsageError(f"{run} has no {CANDIDATES}/ folder. Name the whole run, made by version 0.4 or later.")
    if name not in stored:
        raise UsageError(f"{run} has no candidate {name!r}. It has {', '.join(stored)}.")
    path = run / f"model-{name}"
    if (path / MANIFEST).is_file():
        return ModelFolder.open(path)
    require_empty(path)
    differing = load_tensors(stored[name].with_suffix(".safetensors"))
    weights = load_tensors(ModelFolder.open(run).verified(WEIGHTS)) | differing
    return save_model(path, Manifest.model_validate_json(stored[name].read_bytes()), weights)
