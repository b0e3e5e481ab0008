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
    if "accuracy" in report:
        titles = {
            "zero_shot": "CLIP teacher",
            "start": "the model in --from",
            "quick": "frozen, with a fitted head",
            "finetuned": "before self-training",
            "source_only": "source only",
        }
        scores = [
            (titles.get(name, name), f"{top1:.1f}%") for name, top1 in report["accuracy"].items() if top1 is not None
        ]
        print_table(["Model", "Top-1"], scores)
    files = {"Model": "model", "Report": "report.html", "Submission": "test.json"}
    places = [f"{title + ':':7} {run.path / name}" for title, name in files.items() if (run.path / name).exists()]
    verdicts = [report[name] for name in ("verdict", "false_alarms_verdict") if name in report]
    print_line("\n".join([*verdicts, *places]))
