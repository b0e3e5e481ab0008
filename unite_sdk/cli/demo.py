from pathlib import Path
from typing import Annotated

from typer import Option

from unite_sdk.cli import options
from unite_sdk.cli.output import print_run


def demo(
    out: Annotated[Path, Option(help="Where the videos and the run go.")] = Path("runs/demo"),
    device: options.Device = "auto",
) -> None:
    """Draw videos from two cameras, adapt from one to the other, and measure the gain."""
    from unite_sdk.demo.run import run_demo

    print_run(run_demo(out, device))
