from pathlib import Path
from typing import Annotated

from typer import Option

from unite_sdk.cli import options
from unite_sdk.cli.output import print_line


def export(
    model: options.Model,
    format: Annotated[str, Option(help="onnx.")] = "onnx",
    out: Annotated[Path | None, Option(help="A new model folder. By default, the model's own.")] = None,
    videos: Annotated[Path | None, Option(help="Videos to check the export on. By default, the target.")] = None,
    device: options.Device = "auto",
) -> None:
    """Export the trained weights again, and check the result on real videos."""
    from unite_sdk import Run

    print_line(str(Run(model).export(format, out, videos, device)))
