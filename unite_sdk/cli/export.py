from pathlib import Path
from typing import Annotated

from typer import Option

from unite_sdk.cli import options
from unite_sdk.cli.output import print_line


def export(
    model: options.Model,
    format: Annotated[str, Option(help="onnx, tensorrt or triton.")] = "onnx",
    precision: options.Precision = "auto",
    out: Annotated[Path | None, Option(help="A new model folder, or the Triton repository.")] = None,
    videos: Annotated[Path | None, Option(help="Videos to check the export on. By default, the target.")] = None,
    backend: Annotated[str, Option(help="What Triton is to run: onnx or tensorrt.")] = "onnx",
    device: options.Device = "auto",
    boxes: options.Boxes = None,
    slim: Annotated[bool, Option("--slim", help="Write a model folder with one precision and nothing else.")] = False,
    candidate: Annotated[str | None, Option(help="Export this of the report's candidates, not the kept one.")] = None,
) -> None:
    """Export and check a graph, engine or Triton repository."""
    from unite_sdk import Run

    made = Run(model).export(
        format, out, videos, device, precision=precision, backend=backend, boxes=boxes, slim=slim, candidate=candidate
    )
    print_line(str(made))
