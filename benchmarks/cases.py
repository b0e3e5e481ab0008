"""Run a benchmark's slow cases one at a time, keeping each one's result."""

import argparse
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

Measure = Callable[[Path, Path], dict[str, Any]]
"""Takes the data folder, and a folder of its own."""


def recorded(name: str, measure: Measure, data: Path, out: Path) -> dict[str, Any]:
    (folder := out / name).mkdir(parents=True, exist_ok=True)
    if not (record := folder / "result.json").exists():
        record.write_text(json.dumps({"case": name} | measure(data, folder)))
    return json.loads(record.read_text())


def run_cases(description: str | None, cases: Mapping[str, Measure], default_out: Path) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=list(cases), help=f"any of {', '.join(cases)}")
    parser.add_argument("--out", type=Path, default=default_out, help="finished cases in it are not run again")
    arguments = parser.parse_args()
    for name in arguments.cases:
        print(json.dumps(recorded(name, cases[name], arguments.data, arguments.out)), flush=True)
