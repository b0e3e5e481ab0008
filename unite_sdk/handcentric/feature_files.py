"""Read features that were extracted elsewhere, such as the challenge organisers' TBN files."""

import pickle
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from unite_sdk.errors import UniteError
from unite_sdk.video.snippets import segment_centres

_ARRAY_PARTS = {"_reconstruct", "_frombuffer", "ndarray", "dtype", "scalar"}
_ARRAY_MODULES = {
    "numpy",
    *(f"numpy.{core}.{part}" for core in ("core", "_core") for part in ("multiarray", "numeric")),
}


class FeatureFiles:
    """`.npz` files with `ids` and `features`, or the organisers' pickles. Rows are joined to clips by id."""

    def __init__(self, paths: Sequence[Path], modalities: Sequence[str], frames: int) -> None:
        self._rows: dict[str, np.ndarray] = {}
        for path in paths:
            try:
                names, parts = _read(path, modalities)
                if any(part.ndim != 3 for part in parts):
                    raise ValueError("features must be [clips, frames, channels]")
                chosen = np.concatenate([part[:, segment_centres(part.shape[1], frames)] for part in parts], axis=2)
                self._rows |= zip(map(str, names), chosen.astype(np.float32), strict=True)
            except (ValueError, KeyError, TypeError, EOFError, pickle.UnpicklingError, zipfile.BadZipFile) as error:
                raise UniteError(f"{path} is not a feature file that can be used: {error!r}.") from None
        if len({row.shape for row in self._rows.values()}) != 1:
            raise UniteError("The feature files differ in their number of channels, or are empty.")

    def of(self, names: Sequence[str]) -> torch.Tensor:
        """A video that is named by its path may go by its file's stem."""
        keys = [name if name in self._rows else Path(name).stem for name in names]
        if missing := [name for name, key in zip(names, keys, strict=True) if key not in self._rows]:
            raise UniteError(f"{len(missing)} clips, such as {missing[0]}, are in no `--features` file. Add theirs.")
        if len(set(keys)) < len(set(names)):
            raise UniteError("Several videos have one file stem. Use their whole paths as the features' ids.")
        return torch.from_numpy(np.stack([self._rows[key] for key in keys]))


def _read(path: Path, modalities: Sequence[str]) -> tuple[Sequence[str], list[np.ndarray]]:
    if path.suffix.lower() == ".npz":
        with np.load(path) as arrays:
            return arrays["ids"].tolist(), [arrays["features"]]
    with path.open("rb") as file:
        content = _ArraysOnly(file).load()
    return content["narration_ids"], [np.asarray(content["features"][modality]) for modality in modalities]


class _ArraysOnly(pickle.Unpickler):
    """An ordinary pickle can run any code."""

    def find_class(self, module: str, name: str) -> Any:
        if (module in _ARRAY_MODULES and name in _ARRAY_PARTS) or (module, name) == ("_codecs", "encode"):
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only arrays are loaded")
