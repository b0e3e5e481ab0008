from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from unite_sdk.cli import options
from unite_sdk.cli.output import announced, print_json, print_line, require_output
from unite_sdk.cli.spreadsheet import spreadsheet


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
    from unite_sdk.progress import say

    require_output("--csv", csv, ".csv", [*videos, *filter(None, [boxes])])
    predictor = announced(Predictor(model, backend, device, precision=precision, fast=fast, boxes=boxes, frames=frames))
    failed = recordings = 0
    with spreadsheet(csv) as write_row:
        write_row("path", "label", "confidence", "error", *predictor.classes)
        for answer in predictor.stream(videos):
            failed, recordings = failed + bool(answer.error), recordings + answer.is_recording
            if answer.error:
                write_row(answer.path, "", "", answer.error)
            else:
                write_row(answer.path, answer.label, answer.confidence, "", *answer.probabilities.values())
            if json:
                print_json(answer.to_dict())
            else:
                outcome = f"{answer.label} ({answer.confidence:.0%})" if answer.label else "nothing moves"
                print_line(f"{answer.path}: {f'ERROR: {answer.error}' if answer.error else outcome}")
    if recordings:
        say(f"Long recordings ({recordings}) were judged by a few busy windows. `unite watch` says what happens when.")
    if failed:
        raise Exit(1)
