"""Results, on stdout or in the files that the user names."""

import errno
import json
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from unite_sdk.errors import UsageError

if TYPE_CHECKING:
    from unite_sdk import Predictor, Run


def announced(predictor: "Predictor") -> "Predictor":
    from unite_sdk.common.progress import say

    say(f"Running {predictor}.")
    return predictor


def require_output(
    flag: str, path: Path | None, suffix: str, inputs: Iterable[Path], is_ours: Callable[[Path], bool]
) -> None:
    """`is_ours` says whether an existing file is an earlier output of the same kind."""
    from unite_sdk.common.files import holds_something

    if not path:
        return
    if path.suffix.lower() != suffix or path.resolve() in map(Path.resolve, inputs):
        raise UsageError(f"`{flag}` would overwrite {path}. Name a {suffix} file that is not an input.")
    if holds_something(path) and not (path.is_file() and is_ours(path)):
        raise UsageError(
            f"`{flag}` would overwrite {path}, which this command did not write or which has been edited since. "
            "Name another file, or delete that one."
        )


def print_result(line: str) -> bool:
    """False when stdout turns out to have no reader, as after `| head`. Later lines then go nowhere."""
    try:
        print_line(line)
    except OSError as error:
        if error.errno not in {errno.EPIPE, errno.EIO}:
            raise
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        return False
    return True


def print_json(value: object) -> None:
    print(json.dumps(value), flush=True)


def print_line(text: str) -> None:
    from unite_sdk.common.progress import printable

    print(printable(text), flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table

    from unite_sdk.common.progress import printable

    table = Table(*header, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(printable(str(cell)) for cell in row))
    Console(markup=False, highlight=False, emoji=False).print(table)


def print_run(run: "Run") -> None:
    report = run.report
    if scores := report.get("scores"):
        rows = [{"title": "this model"} | scores, *scores["yardsticks"].values()]
        cells = [(row["title"], f"{row['top1']:.1f}%", f"{row['mean_class']:.1f}%") for row in rows]
        print_table([f"On {scores['videos']} test videos", "Top-1", "Mean over classes"], cells)
    elif "accuracy" in report:  # of the hand-centric method, or of an earlier release
        titles = {"zero_shot": "zero-shot CLIP", "finetuned": "before self-training", "source_only": "source only"}
        figures = [(titles.get(name, name), top1) for name, top1 in report["accuracy"].items() if top1 is not None]
        print_table(["Model", "Top-1"], [(title, f"{top1:.1f}%") for title, top1 in figures])
    if conclusion := report.get("conclusion"):
        _print_conclusion(conclusion, report["cautions"])
    else:
        print_line(report["verdict"])
    for title, name in {"Model": "model", "Report": "report.html", "Submission": "test.json"}.items():
        if (run.path / name).exists():
            print_line(f"{title + ':':7} {run.path / name}")


def _print_conclusion(conclusion: dict[str, str], cautions: list[str]) -> None:
    from rich.console import Console

    from unite_sdk.common.progress import printable

    colour = {"helped": "green", "worse": "red", "useless": "red"}.get(conclusion["outcome"], "yellow")
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    console.print("\n" + printable(conclusion["headline"]), style=f"bold {colour}")
    print_line(
        "\n".join([conclusion["advice"], conclusion["evidence"], "Cautions:", *(f"- {each}" for each in cautions), ""])
    )
