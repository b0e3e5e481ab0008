import csv as csv_format
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from unite_sdk.cli import options
from unite_sdk.cli.output import print_line, require_output
from unite_sdk.cli.spreadsheet import is_as_written
from unite_sdk.common.cells import ENCODING


def label(
    model: options.Model,
    videos: Annotated[Path | None, Argument(help="Where to pick from. By default, the run's target.")] = None,
    n: Annotated[int, Option("-n", min=1, help="How many clips.")] = 20,
    random: Annotated[bool, Option("--random", help="Draw at random, to measure accuracy and not to train.")] = False,
    csv: Annotated[Path | None, Option(help="Only list the clips, in this file.")] = None,
    host: options.Host = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="By default, any free one.")] = 0,
    api_key: options.ApiKey = None,
    device: options.Device = "auto",
) -> None:
    """Label the clips that would help most, in your browser."""
    from unite_sdk import Labeller

    require_output("--csv", csv, ".csv", filter(None, [videos]), _is_still_blank)
    labeller = Labeller(model, videos, n=n, random=random, device=device)
    if csv:
        labeller.write_csv(csv)
        flag = "--eval" if random else "--labels"
        print_line(f"Fill in the `label` column of {csv}, and give it to `unite adapt {flag}`.")
    else:
        labeller.serve(host, port, api_key)
        for line in labeller.summary().splitlines():
            print_line(line)


def _is_still_blank(path: Path) -> bool:
    if not is_as_written(path, ("path", "start", "end", "label")):
        return False
    with path.open(encoding=ENCODING, errors="replace", newline="") as file:
        return not any(row["label"] for row in csv_format.DictReader(file))
