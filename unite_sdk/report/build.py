"""Gather what a run has to show, and write its report."""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2
import torch

from unite_sdk.data.dataset import Dataset
from unite_sdk.files import write_text
from unite_sdk.report import pictures
from unite_sdk.report.cameras import by_camera
from unite_sdk.report.verdict import verdict
from unite_sdk.run import REPORT
from unite_sdk.runtime.metrics import Evaluation
from unite_sdk.stages.job import Job
from unite_sdk.stages.scoring import score_student
from unite_sdk.stages.selection import Selection
from unite_sdk.training.logs import read_metrics
from unite_sdk.video.sampling import even_positions

_UNCERTAIN_VIDEOS = 8
_MASKED_VIDEOS = 4
_PLOTTED_VIDEOS = 400
_PLOTTED_SOURCE_VIDEOS = 40
_CURVES = {
    ("distill", "loss"): "Stage 1 loss",
    ("finetune", "loss"): "Stage 2 loss",
    ("selftrain", "source_loss"): "Stage 3 source loss",
    ("selftrain", "target_loss"): "Stage 3 target loss",
    ("selftrain", "selected"): "Share of clips pseudo-labelled",
}


def write_report(
    out: Path,
    job: Job,
    data: Dataset,
    selection: Selection,
    accuracy: dict[str, Evaluation] | None,
    export_error: str | None,
) -> None:
    """`report.json` goes last, because it marks the run as finished."""
    uncertain = job.scorer.student(selection.kept).probabilities.amax(dim=1).argsort()[:_UNCERTAIN_VIDEOS].tolist()
    report = _facts(job, data, selection, uncertain) | {"verdict": verdict(accuracy), "export_error": export_error}
    if accuracy:
        names = ("zero_shot", "finetuned", "adapted")
        report["accuracy"] = {name: accuracy[name].top1 if name in accuracy else None for name in names}
        report["mean_class"] = {name: accuracy[name].mean_class if name in accuracy else None for name in names}
        report["evaluation"] = asdict(accuracy["adapted"])
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("unite_sdk.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = templates.get_template("report.html").render(
        name=out.resolve().name, report=report, **_figures(out, job, selection, uncertain)
    )
    write_text(out / "report.html", page)
    write_text(out / REPORT, json.dumps(report, indent=2) + "\n")


def _facts(job: Job, data: Dataset, selection: Selection, uncertain: list[int]) -> dict[str, Any]:
    teacher, classes = job.scorer.teacher, data.classes
    teacher_classes, kept = teacher.probabilities.argmax(dim=1), job.scorer.student(selection.kept).probabilities

    def predicted(moment: str) -> torch.Tensor:
        return job.scorer.student(moment).probabilities.argmax(dim=1)

    def shares(labels: torch.Tensor) -> dict[str, float]:
        return dict(zip(classes, (100 * labels.bincount(minlength=len(classes)) / len(labels)).tolist(), strict=True))

    def agreement(first: torch.Tensor, second: torch.Tensor) -> float:
        return 100 * (first == second).float().mean().item()

    return {
        "preset": job.config.preset,
        "classes": classes,
        "videos": {
            "source": len(data.source),
            "held_out": len(job.domains.held_out.videos),
            "target": len(data.target),
        },
        "footage": {
            "recordings": len(data.recordings),
            "windows": int(data.is_window.sum()),
            "idle": int(data.idle.sum()),
            "unfamiliar": int(job.rejection.unfamiliar.sum()),
        },
        "cameras": by_camera(data, kept, teacher_classes),
        "unreadable": {error.video: error.reason for error in data.unreadable.values()},
        "teacher": job.descriptions.model_dump(exclude={"prompts", "source_logits"}),
        "kept": selection.kept,
        "reason": selection.reason,
        "candidates": [
            asdict(candidate) | {"teacher_agreement": agreement(predicted(candidate.name), teacher_classes)}
            for candidate in selection.candidates
        ],
        "class_shares": {
            "teacher": shares(teacher_classes),
            "before": shares(predicted(selection.candidates[0].name)),
            "after": shares(predicted(selection.kept)),
        },
        "least_certain": [
            {
                "path": str(data.target[index].video),
                "label": classes[kept[index].argmax()],
                "confidence": kept[index].max().item(),
            }
            for index in uncertain
        ],
    }


def _figures(out: Path, job: Job, selection: Selection, uncertain: list[int]) -> dict[str, Any]:
    target, rows = job.domains.target, read_metrics(out)
    series = {
        title: [row[name] for row in rows if row["stage"] == stage and name in row]
        for (stage, name), title in _CURVES.items()
    }
    sample, _ = job.domains.source_sample(math.ceil(_PLOTTED_SOURCE_VIDEOS / len(job.domains.classes)))
    embeddings = {}
    for moment in dict.fromkeys([selection.candidates[0].name, selection.kept]):
        _, features = score_student(job.scorer.student_at(moment), sample, "Student on the source")
        on_target = job.scorer.student(moment).features
        embeddings[moment] = pictures.projected(features, on_target[even_positions(len(on_target), _PLOTTED_VIDEOS)])
    masked = even_positions(len(target.videos), _MASKED_VIDEOS).tolist()
    return {
        "curves": [pictures.curve(title, values) for title, values in series.items() if values],
        "embeddings": embeddings,
        "masks": pictures.mask_overlays(target, masked, job.scorer.teacher.attention, job.config.distill.mask_ratio),
        "filmstrips": pictures.filmstrips(target, uncertain),
    }
