"""Gather what a run has to show into a plain record, and make a page of such a record."""

import math
import shlex
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import torch

from unite_sdk import __version__
from unite_sdk.methods.unite.dataset import Dataset
from unite_sdk.methods.unite.places import Places
from unite_sdk.methods.unite.report import pictures
from unite_sdk.methods.unite.report.cameras import by_camera
from unite_sdk.methods.unite.report.cautions import cautions
from unite_sdk.methods.unite.report.changes import changes_from_start
from unite_sdk.methods.unite.report.conclusion import conclude
from unite_sdk.methods.unite.report.false_alarms import false_alarm_facts
from unite_sdk.methods.unite.report.finished import Finished
from unite_sdk.methods.unite.report.page import render
from unite_sdk.methods.unite.report.scores import Answers, Scores
from unite_sdk.methods.unite.report.uncertain import absolute, least_certain
from unite_sdk.methods.unite.stages.job import Job
from unite_sdk.methods.unite.stages.selection import Selection
from unite_sdk.methods.unite.stages.selftrain import SelfTrain
from unite_sdk.training.logs import read_metrics
from unite_sdk.video.sampling import even_positions

_MASKED_VIDEOS = 4
_PLOTTED_VIDEOS = 400
_PLOTTED_SOURCE_VIDEOS = 40
_CURVES = {
    ("distill", "loss"): "Stage 1 (distill): loss",
    ("finetune", "loss"): "Stage 2 (finetune): loss",
    ("selftrain", "source_loss"): "Stage 3 (selftrain): source loss",
    ("selftrain", "target_loss"): "Stage 3: target loss",
    ("selftrain", "selected"): "Stage 3: share of clips pseudo-labelled",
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
        places: Places,
        finished: Finished,
        selection: Selection,
        answers: Answers | None,
        export_error: str | None,
    ) -> "Record":
        job = finished.job
        scores = Scores.of(answers) if answers else None
        facts = _origin(out, places, job) | _facts(job, job.data, selection, answers) | false_alarm_facts(finished)
        facts["least_certain"], sheets = least_certain(finished, selection.kept)
        facts["backend"] = _backend(finished) if sheets else None
        facts["export_error"] = export_error
        facts["start"] = changes_from_start(job, selection.kept, answers) if job.networks.start else None
        facts["scores"] = asdict(scores) if scores else None
        if answers:
            facts |= _accuracy(answers)
        conclusion = conclude(scores, shlex.quote(str(out)))
        noted = list(cautions(facts, scores, finished.model.manifest.background))
        summary = {"conclusion": asdict(conclusion), "cautions": noted, "verdict": str(conclusion)}
        return cls(summary | facts, _figures(out, job, selection) | {"sheets": sheets})

    def page(self, name: str) -> str:
        return render(name=name, report=self.facts, **self.figures)


def _origin(out: Path, places: Places, job: Job) -> dict[str, Any]:
    start = job.networks.start
    named = {"run": out, "from": start and start.model.path} | vars(places)
    lists = {name: place if isinstance(place, list) else [place] for name, place in named.items() if place}
    return {
        "date": datetime.now().astimezone().isoformat(timespec="minutes"),
        "version": __version__,
        "places": {name: [str(path.resolve()) for path in paths] for name, paths in lists.items()},
        "preset": job.config.preset,
        "stages": list(job.config.stages),
    }


def _backend(finished: Finished) -> str:
    backend = finished.classifier.run.backend
    return f"{backend.name} on {backend.device} in {backend.precision}"


def _accuracy(answers: Answers) -> dict[str, Any]:
    """On every readable video of `--eval`, seen or not, as `unite evaluate` gives it."""
    results = {name: answers.evaluation(name) for name in answers.probabilities}
    names = ["zero_shot", *(["start"] if "start" in results else []), "quick", "finetuned", "adapted"]
    return {
        "accuracy": {name: results[name].top1 if name in results else None for name in names},
        "mean_class": {name: results[name].mean_class if name in results else None for name in names},
        "evaluation": asdict(results["adapted"]),
    }


def _facts(job: Job, data: Dataset, selection: Selection, answers: Answers | None) -> dict[str, Any]:
    teacher, classes = job.scorer.teacher, data.classes
    teacher_classes, kept = teacher.probabilities.argmax(dim=1), job.scorer.student(selection.kept).probabilities
    unreadable = {video: error.reason for video, error in data.unreadable.items()}
    unreadable |= answers.unreadable if answers else {}

    def predicted(checkpoint: str) -> torch.Tensor:
        return job.scorer.student(checkpoint).probabilities.argmax(dim=1)

    def shares(labels: torch.Tensor) -> dict[str, float]:
        return dict(zip(classes, (100 * labels.bincount(minlength=len(classes)) / len(labels)).tolist(), strict=True))

    def agreement(first: torch.Tensor, second: torch.Tensor) -> float:
        return 100 * (first == second).float().mean().item()

    return {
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
        "cameras": by_camera(data, kept, teacher_classes, answers),
        "unreadable": {str(absolute(video)): reason for video, reason in unreadable.items()},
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
    }


def _figures(out: Path, job: Job, selection: Selection) -> dict[str, Any]:
    rows = read_metrics(out)
    series = {
        title: {row["step"]: row[name] for row in rows if row["stage"] == stage and name in row}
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
    }


def _masks(job: Job) -> list[str]:
    target = job.domains.target
    batch = target.clean(even_positions(len(target.videos), _MASKED_VIDEOS).tolist()).to(target.device)
    clips = batch.clips()
    visible = SelfTrain(job).visible(batch, clips)
    return pictures.mask_overlays(clips.cpu(), visible.cpu(), job.networks.student.architecture.grid)
