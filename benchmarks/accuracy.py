"""Measure the `cpu` preset's accuracy, in ordinary and in awkward cases: python benchmarks/accuracy.py DATA [CASE...]

DATA holds `source/<class>/`, `target/`, `test/<class>/` and `target_labels.csv`. The labels of the target and the
test set only ever score a finished model.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import load_file

import directions
from cases import recorded, run_cases
from unite_sdk import Adapter, Predictor, Run
from unite_sdk.datasets.discovery import find_labelled
from unite_sdk.methods.unite.presets import cpu
from unite_sdk.methods.unite.stages import fusion
from unite_sdk.methods.unite.stages.pseudolabels import match_or_conf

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
    splits = ([(path, codes[label]) for path, label in rows] for rows in (case.source, case.target, case.test))
    return Case(*splits, settings=ONE_VIEW)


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


VARIANTS: dict[str, Callable[[Case, Path], Case]] = {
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
    exported = Predictor(run).evaluate(scored)
    result |= {"videos": exported.videos, "top1": exported.top1, "mean_class": exported.mean_class}
    return result | {
        f"{figure}_by_model": run.report[figure] for figure in ("accuracy", "mean_class") if figure in run.report
    }


def given(data: Path) -> Case:
    return Case(*(rows_of(data / name) for name in ("source", "target_labels.csv", "test")))


def label_rule(data: Path, folder: Path) -> dict[str, Any]:
    """Add the parts of the `fused` rule one by one, on the scores that the `defaults` run had before self-training."""
    recorded("defaults", CASES["defaults"], data, folder.parent)
    run = Run(folder.parent / "defaults/run")
    teacher, student = (
        load_file(run.path / f"checkpoints/{name}.scores.safetensors") for name in ("teacher", "finetune")
    )
    truth = torch.tensor([run.report["classes"].index(label) for _, label in given(data).target])
    alone, opinion, trust = teacher["probabilities"], student["probabilities"], run.report["teacher"]["trust"]
    near = fusion.among_neighbours(alone, teacher["embeddings"])
    rules = {
        "match_or_conf": match_or_conf(opinion, alone, cpu().selftrain.gamma),
        "teacher": fusion.most_confident(alone, 0.6),
        "times_student": fusion.most_confident(F.normalize(alone * opinion.sqrt(), p=1), 0.6),
        "offsets": fusion.most_confident(fusion.fuse(opinion, alone, trust, None), 0.6),
        "neighbours": fusion.most_confident(fusion.fuse(opinion, near, trust, None), 0.6),
    }
    return {
        name: {
            "selected": 100 * selected.float().mean().item(),
            "right_among_selected": 100 * (classes == truth)[selected].float().mean().item(),
            "right_among_all": 100 * (classes == truth).float().mean().item(),
        }
        for name, (classes, selected, _) in rules.items()
    }


CASES = {
    name: lambda data, folder, vary=vary: measure(vary(given(data), folder), folder) for name, vary in VARIANTS.items()
} | {"label-rule": label_rule}

if __name__ == "__main__":
    run_cases(__doc__, CASES, Path("runs/accuracy"))
