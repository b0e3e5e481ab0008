from contextlib import closing, nullcontext
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from unite_sdk.cli import options
from unite_sdk.cli.output import announced, print_result, require_output
from unite_sdk.cli.spreadsheet import Table, is_as_written

if TYPE_CHECKING:
    from unite_sdk.runtime.classifier import Prediction

_COLUMNS = ("path", "label", "confidence", "error")


def predict(
    model: options.Model,
    videos: Annotated[list[Path], Argument(help="Video files, folders or list files.")],
    fast: options.Fast = False,
    backend: options.Backend = "auto",
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    boxes: options.Boxes = None,
    frames: options.Frames = None,
    json: options.Json = False,
    csv: Annotated[Path | None, Option(help="Also write the answers to this file.")] = None,
) -> None:
    """Say which action each video shows."""
    from unite_sdk import Predictor
    from unite_sdk.common.progress import say
    from unite_sdk.runtime.drift import FolderDrift

    require_output("--csv", csv, ".csv", [*videos, *filter(None, [boxes])], lambda path: is_as_written(path, _COLUMNS))
    predictor = announced(Predictor(model, backend, device, precision=precision, fast=fast, boxes=boxes, frames=frames))
    failed = recordings = 0
    drift = FolderDrift(predictor.manifest)
    with closing(Table(csv, [*_COLUMNS, *predictor.classes])) if csv else nullcontext() as table:
        for answer in predictor.stream(videos):
            failed += bool(answer.error)
            recordings += answer.is_recording
            drift.add(answer)
            if table:
                table.add(_cells(answer), bool(answer.error), answer.warning)
            if answer.warning and not json:
                say(f"Warning: {answer.path}: {answer.warning}")
            has_reader = print_result(dumps(answer.to_dict()) if json else _line(answer))
            if not has_reader and not table:
                raise Exit(1)
        if table:
            table.save()
    if recordings:
        say(f"Long recordings ({recordings}) were judged by a few busy windows. `unite watch` says what happens when.")
    for camera in drift.found():
        say(str(camera))
    if failed:
        raise Exit(1)


def _cells(answer: "Prediction") -> list[object]:
    if answer.error:
        return [answer.path, None, None, answer.error]
    return [answer.path, answer.label, answer.confidence, None, *answer.probabilities.values()]


def _line(answer: "Prediction") -> str:
    if answer.error:
        return f"{answer.path}: ERROR: {answer.error}"
    if not answer.label:
        return f"{answer.path}: nothing moves"
    where = f" in the box {answer.box}" if answer.box else ""
    doubt = ", but probably none of the actions" if answer.none_of_these else ""
    return f"{answer.path}: {answer.label} ({answer.confidence:.0%}){where}{doubt}"
