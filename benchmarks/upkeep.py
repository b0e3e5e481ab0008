"""Print what labels, `--from` and a new class do, and whether drift shows: python benchmarks/upkeep.py DATA [ROW...]

DATA is as for accuracy.py. The true labels of the target stand in for the person. Every run is `--quick` and is not
exported, and is scored from the scores that it keeps of its target, which are of three views.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any
from unittest.mock import patch

import numpy as np
from safetensors.numpy import load_file

from accuracy import TASKS, clips_of
from cases import recorded
from unite_sdk import Adapter, Labeller, Predictor, Run

Labels = dict[Path, str]
Figures = dict[str, float]

LABELS = 20
NEW_CLASS_CLIPS = 10
FEWEST_CLASSES = 5
FEWEST_SCORED = 2


def truth_of(task: Path) -> Labels:
    return dict(clips_of(task / "target_labels.csv"))


def listed(path: Path, labels: Mapping[Path, str]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("path\tlabel\n" + "".join(f"{clip}\t{label}\n" for clip, label in labels.items()))
    return path


def adapt(out: Path, target: Iterable[Path], **arguments: Any) -> Run:
    clips = listed(out.with_suffix(".tsv"), dict.fromkeys(target, "unknown"))
    with patch("unite_sdk.methods.unite.adapter.export_model", return_value=None):
        return Adapter(target=clips, out=out, preset="cpu", quick=True, **arguments).fit()


def hits(run: Run, truth: Labels) -> dict[Path, bool]:
    """`truth` is the run's target, in order."""
    answers = load_file(run.path / "checkpoints/quick.scores.safetensors")["probabilities"].argmax(axis=1)
    return {clip: run.report["classes"][answer] == truth[clip] for clip, answer in zip(truth, answers, strict=True)}


def top1(right: Mapping[Path, bool], clips: Iterable[Path]) -> float:
    return mean(100 * right[clip] for clip in clips)


def plain_run(task: Path, folder: Path) -> Run:
    """With the source and no labels. The rows share it."""
    return adapt(folder.parents[1] / "plain" / task.name, truth_of(task), source=task / "source")


def labels(task: Path, folder: Path, draws: int = 3) -> Figures:
    truth = truth_of(task)
    clips = list(truth)
    start = plain_run(task, folder)

    def trained_on(name: str, picks: list[Path]) -> dict[Path, bool]:
        given = listed(folder / f"{name}-labels.tsv", {clip: truth[clip] for clip in picks})
        run = adapt(folder / name, truth, start_from=start, labels=given)
        shutil.rmtree(run.model)  # for the disk's sake
        return hits(run, truth)

    chosen = [clip.path for clip in Labeller(start, n=LABELS).pick()]
    others = [clip for clip in clips if clip not in chosen]
    before = hits(start, truth)
    after = trained_on("chosen", chosen)
    randoms = []
    for seed in range(draws):
        picks = [clips[index] for index in np.random.default_rng(seed).permutation(len(clips))[:LABELS]]
        right = trained_on(f"random-{seed}", picks)
        rest = [clip for clip in clips if clip not in picks]
        neither = [clip for clip in others if clip not in picks]
        randoms.append([top1(before, rest), top1(right, rest), top1(after, neither), top1(right, neither)])
    titles = (
        "not drawn, no labels",
        "not drawn, random labels",
        "in neither, chosen labels",
        "in neither, random labels",
    )
    return {
        "all clips, no labels": top1(before, clips),
        "not chosen, no labels": top1(before, others),
        "not chosen, chosen labels": top1(after, others),
    } | dict(zip(titles, np.mean(randoms, axis=0).tolist(), strict=True))


def without_source(task: Path, folder: Path) -> Figures:
    """The start has seen only the source, as its target too. Its `model/` is taken out of the run."""
    truth = truth_of(task)
    source_only = adapt(folder / "source-only", dict(clips_of(task / "source")), source=task / "source")
    model = source_only.model.rename(folder / "model")
    shutil.rmtree(source_only.path)
    run = adapt(folder / "run", truth, start_from=model)
    return {
        "with the source": top1(hits(plain_run(task, folder), truth), truth),
        "--from": top1(hits(run, truth), truth),
    }


def new_class(task: Path, folder: Path, most: int | None = None) -> Figures:
    """Each class in turn is left out of the source and the target. Then its clips come, with ten labels."""
    truth = truth_of(task)
    names = sorted(set(truth.values()))
    if len(names) < FEWEST_CLASSES:
        return {}
    figures = []
    for name in np.random.default_rng(0).permutation(names)[:most].tolist():
        source = {clip: label for clip, label in clips_of(task / "source") if label != name}
        old = {clip: label for clip, label in truth.items() if label != name}
        members = [clip for clip in truth if clip not in old]
        members = [members[index] for index in np.random.default_rng(0).permutation(len(members))]
        count = min(NEW_CLASS_CLIPS, len(members) - FEWEST_SCORED)  # a small task has fewer than ten to give
        start = adapt(folder / f"without-{name}", old, source=listed(folder / "source.tsv", source))
        given = listed(folder / "labels.tsv", dict.fromkeys(members[:count], name))
        run = adapt(folder / f"with-{name}", truth, start_from=start, labels=given)
        after = hits(run, truth)
        figures.append([count, top1(after, members[count:]), top1(hits(start, old), old), top1(after, old)])
        for each in (start, run):
            shutil.rmtree(each.path)
    titles = "clips given", "its recall", "the others, before", "the others, after"
    return dict(zip(titles, np.mean(figures, axis=0).tolist(), strict=True))


def seconds(task: Path, folder: Path) -> Figures:
    """The whole command, with its export."""
    truth = truth_of(task)
    start = plain_run(task, folder)
    given = listed(folder / "labels.tsv", {clip.path: truth[clip.path] for clip in Labeller(start, n=LABELS).pick()})
    command = ["adapt", "--from", start.path, "--labels", given, "--quick", "--out", folder / "run"]
    began = time.monotonic()
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-m", "unite_sdk", *command], check=True, stdout=sys.stderr)
    return {"wall": time.monotonic() - began, "CPU": sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used}


def drift(task: Path, folder: Path, most: int | None = None) -> Figures:
    """Through `predict --fast`, on the task's own test clips and on `fight`'s cameras. Reported drift is 100."""
    predictor = Predictor(plain_run(task, folder), "torch", fast=True)
    figures = {}
    for title, clips in (
        ("own test clips", clips_of(task / "test")),
        ("fight", truth_of(task.parent / "fight").items()),
    ):
        paths = [path for path, _ in clips]
        answers = predictor.predict(paths[:: max(len(paths) // (most or len(paths) or 1), 1)])
        over = [100 * (answer.measures["novelty"][0] > predictor.manifest.novelty_limit) for answer in answers]
        if answers:
            figures |= {f"{title}, reported": 100 * bool(predictor.drift(answers)), f"{title}, unfamiliar": mean(over)}
    return figures


def measure(row: Callable[[Path, Path], Figures], task: Path, folder: Path) -> dict[str, Figures]:
    figures = row(task, folder)
    shutil.rmtree(folder)  # each run holds a whole model
    folder.mkdir()
    return {"figures": figures}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", help="labels, from, new-class, seconds, drift; all by default")
    parser.add_argument("--tasks", nargs="+", help="by default all five, and `night` alone for seconds and drift")
    parser.add_argument("--draws", type=int, default=3, help="of random labels")
    parser.add_argument("--classes", type=int, help="how many of a task's classes to leave out in turn")
    parser.add_argument("--clips", type=int, help="about how many of a set to look at for drift")
    parser.add_argument("--out", type=Path, default=Path("runs/upkeep"), help="finished rows in it are not repeated")
    arguments = parser.parse_args()
    rows: dict[str, Callable[[Path, Path], Figures]] = {
        "labels": partial(labels, draws=arguments.draws),
        "from": without_source,
        "new-class": partial(new_class, most=arguments.classes),
        "seconds": seconds,
        "drift": partial(drift, most=arguments.clips),
    }
    for row in arguments.rows or rows:
        tasks = arguments.tasks or (["night"] if row in ("seconds", "drift") else TASKS)
        results = [
            recorded(f"{row}/{task}", partial(measure, rows[row]), arguments.data / task, arguments.out)["figures"]
            for task in tasks
        ]
        print(f"\n| {row} | {' | '.join(tasks)} | Mean |\n|{'---|' * (len(tasks) + 2)}")
        for title in max(results, key=len):
            cells = [result.get(title) for result in results]
            cells.append(mean(cell for cell in cells if cell is not None))
            print(f"| {title} | {' | '.join('' if cell is None else f'{cell:.1f}' for cell in cells)} |", flush=True)


if __name__ == "__main__":
    main()
