"""A run on disk, as its user sees it."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from unite_sdk.common.files import StrPath
from unite_sdk.common.progress import Steps, say
from unite_sdk.datasets.actions import find_actions
from unite_sdk.datasets.boxes import read_video_boxes
from unite_sdk.errors import UniteError, UsageError, explained_failures
from unite_sdk.runs.inputs import REPORT, read_inputs
from unite_sdk.runtime.manifest import PRECISIONS, ModelFolder, graph_name
from unite_sdk.video.identity import Video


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

    def say_finished(self) -> None:
        """To someone who repeats the command. If the export is still owed, that is an error again."""
        if (error := self.report.get("export_error")) and not ModelFolder.open(self.path).has(graph_name("fp32")):
            raise UniteError(error)
        say(f"{self.path} is already finished. To score its model, use `unite evaluate`.")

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
        slim: bool = False,
        candidate: str | None = None,
    ) -> Path:
        """Export into the model's folder or a new one, and return the graph, the engine or the Triton repository.

        Exports are checked on `videos`, by default the run's target. `backend` is what Triton is to run.
        With `slim`, it writes and returns a model folder that holds one precision.
        A `candidate` that the run did not keep first gets a model folder of its own, `model-NAME`.
        """
        for name, value, choices in (
            ("format", format, ("onnx", "tensorrt", "triton")),
            ("precision", precision, ("auto", *PRECISIONS)),
            ("back end for Triton", backend, ("onnx", "tensorrt")),
        ):
            if value not in choices:
                raise UsageError(f"Unknown {name} {value!r}. Use {', '.join(choices)}.")
        if slim and format != "onnx":
            raise UsageError("`--slim` writes a model folder. Make the engine or the repository from that.")
        from unite_sdk.export import formats  # the libraries of export, once the arguments are known to be good

        model = ModelFolder.open(self.path)
        if candidate:
            from unite_sdk.export.candidates import open_candidate

            model = open_candidate(model, candidate)
        suffix = f"-{candidate}" if candidate else ""
        folder = "slim" if slim else "triton" if format == "triton" else None
        default = self.path / f"{folder}{suffix}" if folder else model.path
        destination = Path(out).expanduser() if out else default
        inputs = read_inputs(model.path.absolute().parent)
        if not videos and inputs.get("target") and Path(inputs["target"]).exists():
            videos, boxes = inputs["target"], boxes or inputs.get("boxes")
        found = find_actions(videos, labelled=False, frames=inputs.get("frames")).videos if videos else []
        with explained_failures(), Steps("Exporting"):
            hands = read_video_boxes(Path(boxes)) if boxes else None
            checked_on = formats.CheckVideos(found, hands, lambda: _source_videos(inputs))
            if slim:
                return formats.export_slim(model, precision, destination, checked_on, device)
            return formats.export(model, format, precision, backend, destination, checked_on, device)


def _source_videos(inputs: dict[str, Any]) -> list[Video]:
    """Those that are still there. An export can do without them."""
    places, videos = inputs.get("source", []), []
    for place in [places] if isinstance(places, str) else places:
        with suppress(UniteError):
            videos += find_actions(place, labelled=False, frames=inputs.get("frames")).videos
    return videos
