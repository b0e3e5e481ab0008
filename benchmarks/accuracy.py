"""Measure the `cpu` preset's accuracy, in ordinary and in awkward cases: python benchmarks/accuracy.py DATA [CASE...]

DATA holds `source/<class>/`, `target/`, `test/<class>/` and `target_labels.csv`. The labels of the target and the
test set only ever score a finished model. Finished runs in `--out` are reused, so cases can be run one at a time.
"""

import argparse
import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

import directions
from unite_sdk import Adapter, Predictor
from unite_sdk.presets import cpu
from unite_sdk.video.discovery import find_labelled

Rows = list[tuple[Path, str]]

ONE_VIEW = {"views.clips": 1, "views.crops": 1}
HALF_LENGTH_ONE_VIEW = ONE_VIEW | {
    f"{stage}.{key}": getattr(getattr(cpu(), stage), key) / 2
    for stage in ("distill", "finetune", "selftrain")
    for key in ("epochs", "min_steps")
}


@dataclass(frozen=True)
class Case:
    source: Rows
    target: Rows
    test: Rows
    """Scored together with the target."""
    settings: dict[str, Any] = field(default_factory=lambda: HALF_LENGTH_ONE_VIEW)
    with_baselines: bool = False

    def ablated(self, settings: dict[str, Any]) -> "Case":
        return replace(self, settings=ONE_VIEW | settings)


def rows_of(place: Path) -> Rows:
    return [(video.path.resolve(), label) for video, label in zip(*find_labelled(place), strict=True)]


def renamed(case: Case, _: Path) -> Case:
    codes = {name: f"c{number}" for number, name in enumerate(sorted({label for _, label in case.source}))}
    return Case(*([(path, codes[label]) for path, label in rows] for rows in (case.source, case.target, case.test)))


def skewed(case: Case, _: Path) -> Case:
    """Three classes, drawn at random, are 70% of the target and two are absent."""
    names = np.random.default_rng(0).permutation(sorted({label for _, label in case.source}))

    def cut(rows: Rows) -> Rows:
        common = [row for row in rows if row[1] in names[:3]]
        each = round(len(common) * 3 / 7 / len(names[3:-2]))
        return common + [row for name in names[3:-2] for row in [row for row in rows if row[1] == name][:each]]

    return Case(case.source, cut(case.target), cut(case.test), with_baselines=True)


def same_domain(case: Case, _: Path) -> Case:
    return Case(case.source[::2], case.source[1::2], [], with_baselines=True)


def direction(_: Case, folder: Path) -> Case:
    directions.write_splits(folder)
    return Case(*(rows_of(folder / split) for split in ("source", "target", "test")))


CASES: dict[str, Callable[[Case, Path], Case]] = {
    "full-seed-0": lambda case, _: replace(case, settings={"seed": 0}),
    "full-seed-1": lambda case, _: replace(case, settings={"seed": 1}),
    "defaults": lambda case, _: replace(case.ablated({}), with_baselines=True),
    "source-only": lambda case, _: case.ablated({"stages": "finetune"}),
    "paper-rule": lambda case, _: case.ablated({"selftrain.rule": "match_or_conf"}),
    "renamed": renamed,
    "skewed": skewed,
    "same-domain": same_domain,
    "direction": direction,
}


def measure(case: Case, folder: Path) -> dict[str, Any]:
    source, target, scored = (folder / f"{name}.tsv" for name in ("source", "target", "scored"))
    target.write_text("".join(f"{path}\n" for path, _ in case.target))
    for file, rows in ((source, case.source), (scored, case.test + case.target)):
        file.write_text("".join(f"{path}\t{label}\n" for path, label in rows))

    started = time.monotonic()
    run = Adapter(
        source,
        target,
        folder / "run",
        preset="cpu",
        eval=scored if case.with_baselines else None,
        settings=case.settings,
    ).fit()
    result = {"minutes": (time.monotonic() - started) / 60, "kept": run.report["kept"]}
    exported = Predictor(run, "onnx").evaluate(scored)
    result |= {"videos": exported.videos, "top1": exported.top1, "mean_class": exported.mean_class}
    return result | {
        f"{figure}_by_model": run.report[figure] for figure in ("accuracy", "mean_class") if figure in run.report
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"any of {', '.join(CASES)}")
    parser.add_argument("--out", type=Path, default=Path("runs/accuracy"))
    arguments = parser.parse_args()
    given = Case(*(rows_of(arguments.data / name) for name in ("source", "target_labels.csv", "test")))
    for name in arguments.cases:
        folder = arguments.out / name
        folder.mkdir(parents=True, exist_ok=True)
        if not (record := folder / "result.json").exists():
            record.write_text(json.dumps({"case": name} | measure(CASES[name](given, folder), folder)))
        print(record.read_text(), flush=True)


if __name__ == "__main__":
    main()
