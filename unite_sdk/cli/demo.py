from pathlib import Path
from typing import Annotated

from typer import Option

from unite_sdk.cli import options
from unite_sdk.cli.output import print_run
from unite_sdk.common.allocator import keep_freed_memory


def demo(
    out: Annotated[Path, Option(help="Where the videos and the run go.")] = Path("runs/demo"),
    device: options.Device = "auto",
) -> None:
    """Draw two cameras' videos, adapt, and measure the gain."""
    from unite_sdk.demo.run import run_demo

    keep_freed_memory()
    print_run(run_demo(out, device))
