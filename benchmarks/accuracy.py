"""Print the accuracy table: python benchmarks/accuracy.py DATA [ROW...] [--tasks TASK...]

DATA has a folder per task, with `source/<class>/`, `target/`, `target_labels.csv` and perhaps `test/<class>/`.
The labels of the target and the test set only ever score a finished model.
"""

import argparse
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any
from unittest.mock import patch

import numpy as np
from safetensors.numpy import load_file

import directions
from cases import recorded
from unite_sdk import Adapter, Predictor, Run
from unite_sdk.datasets.discovery import find_labelled
from unite_sdk.export.graphs import GraphExporter
from unite_sdk.methods.unite.stages import head

Clips = list[tuple[Path, str]]

TASKS = ("dark", "fight", "courtyard", "studio", "night")
QUICK = {"stages": []}
SHORT = {"stages": ["selftrain"], "selftrain.steps": 10}


@dataclass(frozen=True)
class Case:
    source: Clips
    target: Clips
    test: Clips
    settings: dict[str, Any] = field(default_factory=dict)
    scores: str = "export"
    """`export` scores the exported model on target and test. `target` exports nothing, and takes the run's scores."""
    is_centred: bool = True
    """Without its centre on the target, a quick model has seen only the source."""


def clips_of(place: Path) -> Clips:
    if not place.exists():
        return []
    return [(video.path.resolve(), label) for video, label in zip(*find_labelled(place), strict=True)]


def changed(scores: str, settings: dict[str, Any]) -> Callable[[Case, Path], Case]:
    return lambda case, _: replace(case, settings=settings, scores=scores)


def renamed(case: Case, _: Path) -> Case:
    codes = {name: f"c{number}" for number, name in enumerate(sorted({label for _, label in case.source}))}
    splits = ([(path, codes[label]) for path, label in clips] for clips in (case.source, case.target, case.test))
    return Case(*splits, QUICK, "target")


def skewed(case: Case, _: Path) -> Case:
    """A quarter of the classes, drawn at random, stay whole, and 15% of the rest."""
    names = np.random.default_rng(0).permutation(sorted({label for _, label in case.source}))
    whole = names[: max(round(len(names) / 4), 1)]

    def cut(clips: Clips) -> Clips:
        by_class = {name: [clip for clip in clips if clip[1] == name] for name in names}
        rng = np.random.default_rng(0)
        return [
            each[index]
            for name, each in by_class.items()
            for index in rng.permutation(len(each))[: None if name in whole else round(0.15 * len(each))]
        ]

    return Case(case.source, cut(case.target), [], scores="target")


def direction(_: Case, folder: Path) -> Case:
    """Generated, so the task makes no difference."""
    directions.write_splits(folder)
    return Case(*(clips_of(folder / split) for split in ("source", "target", "test")), SHORT, "target")


ROWS: dict[str, Callable[[Case, Path], Case]] = {
    "quick": changed("export", QUICK),
    "source-only": lambda case, _: replace(case, settings=QUICK, scores="target", is_centred=False),
    "seed-0": changed("export", {"seed": 0}),
    "seed-1": changed("export", {"seed": 1}),
    "paper-rule": changed("target", {"selftrain.rule": "match_or_conf"}),
    "only-selftrain": changed("target", {"stages": ["selftrain"]}),
    "no-flow": changed("target", {"selftrain.flow": False}),
    "no-average": changed("target", {"selftrain.average": False}),
    "all-weights": changed("target", {"student.matrix_rate": 0.03}),
    "edge": changed("target", SHORT | {"preset": "edge"}),
    "base": changed("target", QUICK | {"preset": "base"}),
    "skewed": skewed,
    "renamed": renamed,
    "direction": direction,
}


def measure(row: str, fast: bool, task: Path, folder: Path) -> dict[str, Any]:
    given = Case(*(clips_of(task / name) for name in ("source", "target_labels.csv", "test")))
    case = ROWS[row](given, folder)
    source, target = folder / "source.tsv", folder / "target.tsv"
    source.write_text("".join(f"{path}\t{label}\n" for path, label in case.source))
    target.write_text("".join(f"{path}\n" for path, _ in case.target))

    started = time.monotonic()
    settings = {"preset": "cpu"} | case.settings
    adapter = Adapter(source, target, folder / "run", settings=settings)
    with ExitStack() as shortcuts:
        shortcuts.enter_context(patch("unite_sdk.methods.unite.report.record.least_certain", return_value=([], [])))
        if not case.is_centred:
            shortcuts.enter_context(patch.object(head, "target_centre", lambda _, means, *__: means.mean(dim=0)))
        if case.scores != "export":
            shortcuts.enter_context(patch("unite_sdk.methods.unite.adapter.export_model", return_value=None))
        elif fast:
            shortcuts.enter_context(patch.object(GraphExporter, "export_defaults", lambda self: self.export("fp32")))
        run = adapter.fit()
    result = {"minutes": (time.monotonic() - started) / 60, "kept": run.report["kept"]}
    result["on_target"] = candidates_on_target(run, case.target)
    result["target"] = result["on_target"][run.report["kept"]]
    if case.scores == "export":
        predictor = Predictor(run, precision="bf16" if fast else "auto", fast=fast)
        clips = case.target + case.test
        answers = predictor.predict([path for path, _ in clips])
        hits = [100 * (answer.label == label) for answer, (_, label) in zip(answers, clips, strict=True)]
        result |= {"all": mean(hits), "precision": predictor.precision}
        result |= {"test": mean(hits[len(case.target) :])} if case.test else {}
    return result


def candidates_on_target(run: Run, target: Clips) -> dict[str, float]:
    """From the scores that the run kept, which are of three views."""
    classes = run.report["classes"]
    truth = [classes.index(label) for _, label in target]
    names = [candidate["name"] for candidate in run.report["candidates"]]
    scores = {name: load_file(run.path / f"checkpoints/{name}.scores.safetensors")["probabilities"] for name in names}
    return {name: 100 * float((each.argmax(axis=1) == truth).mean()) for name, each in scores.items()}


def table_rows(row: str, results: list[dict[str, Any]]) -> dict[str, list[float | None]]:
    rows = {f"{row}: {key}": [result.get(key) for result in results] for key in ("all", "test", "target", "minutes")}
    for name in results[0]["on_target"]:
        rows[f"{row}: target, {name}"] = [result["on_target"].get(name) for result in results]
    return {title: cells for title, cells in rows.items() if any(cells)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", default=["quick", "seed-0", "seed-1", "paper-rule"], help=", ".join(ROWS))
    parser.add_argument("--tasks", nargs="+", default=TASKS)
    parser.add_argument("--fast", action="store_true", help="export only FP32, and predict with `--fast` in bf16")
    parser.add_argument("--out", type=Path, default=Path("runs/accuracy"), help="finished runs in it are not repeated")
    arguments = parser.parse_args()
    print(f"| Top-1 | {' | '.join(arguments.tasks)} | Mean |\n|{'---|' * (len(arguments.tasks) + 2)}")
    for row in arguments.rows:
        results = [
            recorded(f"{row}/{task}", partial(measure, row, arguments.fast), arguments.data / task, arguments.out)
            for task in arguments.tasks
        ]
        for title, cells in table_rows(row, results).items():
            cells.append(mean(cell for cell in cells if cell is not None))
            print(f"| {title} | {' | '.join('' if cell is None else f'{cell:.1f}' for cell in cells)} |", flush=True)


if __name__ == "__main__":
    main()
