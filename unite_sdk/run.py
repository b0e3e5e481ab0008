"""A run on disk, as its user sees it."""

import json
from pathlib import Path
from typing import Any

from unite_sdk.errors import UniteError, UsageError
from unite_sdk.failures import explained_failures
from unite_sdk.runtime.manifest import PRECISIONS, ModelFolder
from unite_sdk.video.actions import find_actions
from unite_sdk.video.boxes import read_video_boxes
from unite_sdk.video.discovery import StrPath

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
        *,
        precision: str = "auto",
        backend: str = "onnx",
        boxes: StrPath | None = None,
    ) -> Path:
        """Export into the model's folder or a new one, and return the graph, the engine or the Triton repository.

        Exports are checked on `videos`, by default the run's target. `backend` is what Triton is to run.
        """
        for name, value, choices in (
            ("format", format, ("onnx", "tensorrt", "triton")),
            ("precision", precision, ("auto", *PRECISIONS)),
            ("back end for Triton", backend, ("onnx", "tensorrt")),
        ):
            if value not in choices:
                raise UsageError(f"Unknown {name} {value!r}. Use {', '.join(choices)}.")
        from unite_sdk.export.formats import export  # the libraries of export, once the arguments are known to be good

        model = ModelFolder.open(self.path)
        destination = Path(out).expanduser() if out else self.path / "triton" if format == "triton" else model.path
        inputs = _inputs_of(model)
        if not videos and inputs.get("target") and Path(inputs["target"]).exists():
            videos, boxes = inputs["target"], boxes or inputs.get("boxes")
        found = find_actions(videos, labelled=False, frames=inputs.get("frames")).videos if videos else []
        with explained_failures():
            hands = read_video_boxes(Path(boxes)) if boxes else None
            return export(model, format, precision, backend, destination, found, hands, device)


def _inputs_of(model: ModelFolder) -> dict[str, Any]:
    record = model.path.absolute().parent / DATA
    return json.loads(record.read_bytes()) if record.is_file() else {}
