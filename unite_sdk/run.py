"""A run on disk, as its user sees it."""

import json
from pathlib import Path
from typing import Any

from unite_sdk.errors import UniteError, UsageError
from unite_sdk.failures import explained_failures
from unite_sdk.runtime.manifest import ModelFolder
from unite_sdk.video.discovery import StrPath, find_videos

CONFIG = "config.yaml"
DATA = "data.json"
REPORT = "report.json"
CHECKPOINTS = "checkpoints"


class Run:
    """`path` is a run folder, or for `model` and `export` just a `model/` folder."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).expanduser()

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def model(self) -> Path:
        """The folder to copy to a device."""
        return ModelFolder.open(self.path).path

    @property
    def is_finished(self) -> bool:
        return (self.path / REPORT).exists()

    @property
    def report(self) -> dict[str, Any]:
        if not self.is_finished:
            raise UniteError(f"{self.path} is not a finished run. Repeat its `unite adapt` command to finish it.")
        return json.loads((self.path / REPORT).read_bytes())

    def export(
        self,
        format: str = "onnx",
        out: StrPath | None = None,
        videos: StrPath | None = None,
        device: str = "auto",
    ) -> Path:
        """Export the weights again, into the model's folder or a new one, and return the file.

        The export is checked on `videos`, by default the run's target.
        """
        if format != "onnx":
            raise UsageError(f"Cannot export {format!r}. This release exports onnx.")
        model = ModelFolder.open(self.path)
        found = find_videos(videos or _target_of(model))
        from unite_sdk.export.folder import (  # PyTorch, once the arguments are known to be good
            copy_model,
            export_onnx,
        )

        with explained_failures():
            return export_onnx(copy_model(model, Path(out)) if out else model, found, device)


def _target_of(model: ModelFolder) -> Path:
    record = model.path.absolute().parent / DATA
    if record.is_file() and (target := Path(json.loads(record.read_bytes())["target"])).exists():
        return target
    raise UniteError("An export is checked on real videos, and the run's are not here. Name some with `--videos`.")
