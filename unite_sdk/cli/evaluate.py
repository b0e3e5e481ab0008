from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit

from unite_sdk.cli import options
from unite_sdk.cli.output import print_json, print_line, print_table


def evaluate(
    model: options.Model,
    labelled: Annotated[Path, Argument(help="A folder of class folders, or a list file.")],
    backend: options.Backend = "auto",
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Measure accuracy on labelled videos."""
    from unite_sdk import Predictor

    result = Predictor(model, backend, device).evaluate(labelled)
    if json:
        print_json(asdict(result))
    else:
        rows = [
            (name, sum(result.confusion[name].values()), f"{recall:.1f}%") for name, recall in result.per_class.items()
        ]
        print_table(["Class", "Videos", "Recall"], rows)
        top5 = "" if result.top5 is None else f", top-5 {result.top5:.1f}%"
        unreadable = f"; {result.unreadable} more could not be read" if result.unreadable else ""
        print_line(
            f"Top-1 {result.top1:.1f}%{top5}, mean recall {result.mean_class:.1f}% "
            f"on {result.videos} videos{unreadable}."
        )
    if result.unreadable:
        raise Exit(1)
