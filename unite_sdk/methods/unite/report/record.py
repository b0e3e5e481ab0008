"""Gather what a run has to show into a plain record, and make a page of such a record."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import jinja2
import torch

from unite_sdk.methods.finish import verdict
from unite_sdk.methods.unite.dataset import Dataset
from unite_sdk.methods.unite.report import pictures
from unite_sdk.methods.unite.report.cameras import by_camera
from unite_sdk.methods.unite.report.changes import changes_from_start
from unite_sdk.methods.unite.stages.job import Job
from unite_sdk.methods.unite.stages.selection import Selection
from unite_sdk.methods.unite.stages.selftrain import SelfTrain
from unite_sdk.runtime.metrics import Evaluation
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


@dataclass(frozen=True)
class Record:
    facts: dict[str, Any]
    """The content of `report.json`."""
    figures: dict[str, Any]

    @classmethod
    def gather(
        cls,
        out: Path,
        job: Job,
        selection: Selection,
        accuracy: dict[str, Evaluation],
        export_error: str | None,
        false_alarms: dict[str, Any],
    ) -> "Record":
        uncertain = job.scorer.student(selection.kept).probabilities.amax(dim=1).argsort()[:_UNCERTAIN_VIDEOS].tolist()
        facts = _facts(job, job.data, selection, uncertain) | false_alarms
        top1 = {name: evaluation.top1 for name, evaluation in accuracy.items()}
        facts["verdict"] = verdict(top1, accuracy["adapted"].videos if accuracy else 0)
        facts["export_error"] = export_error
        facts["start"] = changes_from_start(job, selection.kept, accuracy) if job.networks.start else None
        if accuracy:
            names = ["zero_shot", *(["start"] if job.networks.start else []), "quick", "finetuned", "adapted"]
            facts["accuracy"] = {name: top1.get(name) for name in names}
            facts["mean_class"] = {name: accuracy[name].mean_class if name in accuracy else None for name in names}
            facts["evaluation"] = asdict(accuracy["adapted"])
        return cls(facts, _figures(out, job, selection, uncertain))

    def page(self, name: str) -> str:
        loader = jinja2.PackageLoader(__package__, ".")
        templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
        return templates.get_template("report.html").render(name=name, report=self.facts, **self.figures)


def _facts(job: Job, data: Dataset, selection: Selection, uncertain: list[int]) -> dict[str, Any]:
    teacher, classes = job.scorer.teacher, data.classes
    teacher_classes, kept = teacher.probabilities.argmax(dim=1), job.scorer.student(selection.kept).probabilities

    def predicted(checkpoint: str) -> torch.Tensor:
        return job.scorer.student(checkpoint).probabilities.argmax(dim=1)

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
            "labelled": len(data.given),
        },
        "footage": {
            "recordings": len(data.recordings),
            "windows": int(data.is_window.sum()),
            "idle": int(data.idle.sum()),
            "unfamiliar": int(job.rejection.unfamiliar.sum()),
        },
        "cameras": by_camera(data, kept, teacher_classes),
        "unreadable": {error.video: error.reason for error in data.unreadable.values()},
        "teacher": asdict(job.scorer.teacher_skill),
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
    for checkpoint in dict.fromkeys([selection.candidates[0].name, selection.kept] if sample.videos else []):
        _, features = job.scorer.answers(checkpoint, sample, "Student on the source")
        on_target = job.scorer.student(checkpoint).features
        embeddings[checkpoint] = pictures.projected(
            features, on_target[even_positions(len(on_target), _PLOTTED_VIDEOS)]
        )
    return {
        "curves": [pictures.curve(title, values) for title, values in series.items() if values],
        "embeddings": embeddings,
        "masks": _masks(job) if "selftrain" in job.config.stages else [],
        "filmstrips": pictures.filmstrips(target, uncertain),
    }


def _masks(job: Job) -> list[str]:
    target = job.domains.target
    batch = target.clean(even_positions(len(target.videos), _MASKED_VIDEOS).tolist()).to(target.device)
    clips = batch.clips()
    visible = SelfTrain(job).visible(batch, clips)
    return pictures.mask_overlays(clips.cpu(), visible.cpu(), job.networks.student.architecture.grid)
