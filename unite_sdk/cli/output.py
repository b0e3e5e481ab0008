"""Results, on stdout."""

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from unite_sdk import Run


def print_json(value: object) -> None:
    print(json.dumps(value), flush=True)


def print_line(text: str) -> None:
    from unite_sdk.progress import printable

    print(printable(text), flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table

    from unite_sdk.progress import printable

    table = Table(*header, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(printable(str(cell)) for cell in row))
    Console(markup=False, highlight=False, emoji=False).print(table)


def print_run(run: "Run") -> None:
    report = run.report
    if "accuracy" in report:
        titles = {"zero_shot": "CLIP teacher", "finetuned": "before self-training", "adapted": "adapted"}
        scores = [(titles[name], f"{top1:.1f}%") for name, top1 in report["accuracy"].items() if top1 is not None]
        print_table(["Model", "Top-1"], scores)
    print_line(f"{report['verdict']}\nModel:  {run.model}\nReport: {run.path / 'report.html'}")
