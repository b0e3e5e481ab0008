"""Read features that were extracted elsewhere, such as the challenge organisers' TBN files."""

import pickle
import zipfile
from collections.abc import Iterable, Sequence
from os.path import abspath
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
_REMEDY = "Give every clip an id of its own, such as its whole path."


class FeatureFiles:
    """`.npz` files with `ids` and `features`, or the organisers' pickles. Rows are joined to clips by id."""

    def __init__(self, paths: Sequence[Path], modalities: Sequence[str], frames: int) -> None:
        self._files = {path: _rows_by_id(path, modalities, frames) for path in paths}
        self._owners: dict[tuple[Path, str], str] = {}
        if len({row.shape for rows in self._files.values() for row in rows.values()}) != 1:
            raise UniteError("The feature files differ in their number of channels, or are empty.")

    def of(self, names: Sequence[str]) -> torch.Tensor:
        """One set's features. A video that is named by its path may go by its file's stem.

        Sets often number their clips alike, so a file that holds the whole set wins over one that shares some ids.
        """
        ids = [name if self._holders(name, self._files) else Path(name).stem for name in names]
        if missing := [name for name, key in zip(names, ids, strict=True) if not self._holders(key, self._files)]:
            raise UniteError(f"{len(missing)} clips, such as {missing[0]}, are in no `--features` file. Add theirs.")
        whole = [path for path, rows in self._files.items() if all(key in rows for key in ids)]
        rows = [self._take(name, key, whole or self._files) for name, key in zip(names, ids, strict=True)]
        return torch.from_numpy(np.stack(rows))

    def _holders(self, key: str, files: Iterable[Path]) -> list[Path]:
        return [path for path in files if key in self._files[path]]

    def _take(self, name: str, key: str, files: Iterable[Path]) -> np.ndarray:
        """No row is picked from several that differ, and none serves two clips."""
        path, *others = self._holders(key, files)
        row = self._files[path][key]
        for other in others:
            if not np.array_equal(row, self._files[other][key], equal_nan=True):
                raise UniteError(f"{path} and {other} hold different features for the id {key}. {_REMEDY}")
        if abspath(owner := self._owners.setdefault((path, key), name)) != abspath(name):
            raise UniteError(f"{owner} and {name} would share the features of the id {key} in {path}. {_REMEDY}")
        return row


def _rows_by_id(path: Path, modalities: Sequence[str], frames: int) -> dict[str, np.ndarray]:
    rows: dict[str, np.ndarray] = {}
    try:
        ids, parts = _read(path, modalities)
        if any(part.ndim != 3 for part in parts):
            raise ValueError("features must be [clips, frames, channels]")
        chosen = np.concatenate([part[:, segment_centres(part.shape[1], frames)] for part in parts], axis=2)
        for key, row in zip(map(str, ids), chosen.astype(np.float32), strict=True):
            if key in rows and not np.array_equal(rows[key], row, equal_nan=True):
                raise UniteError(f"{path} holds the id {key} twice, with different features. {_REMEDY}")
            rows[key] = row
    except (ValueError, KeyError, TypeError, EOFError, pickle.UnpicklingError, zipfile.BadZipFile) as error:
        raise UniteError(f"{path} is not a feature file that can be used: {error!r}.") from None
    return rows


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
