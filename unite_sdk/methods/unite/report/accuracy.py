"""Run a finished model and its yardsticks on the videos of `--eval`. This is the only place where those are read."""

from copy import deepcopy

import numpy as np
import torch
from torch import nn

from unite_sdk.common.files import StrPath
from unite_sdk.common.progress import say
from unite_sdk.datasets.classes import class_indices
from unite_sdk.datasets.labels import find_scored, sharing_footage
from unite_sdk.errors import UniteError, UsageError, VideoError
from unite_sdk.methods.unite.config import Config
from unite_sdk.methods.unite.listing import Listing
from unite_sdk.methods.unite.report.finished import Finished
from unite_sdk.methods.unite.report.scores import CANDIDATES, Answers, Seen
from unite_sdk.methods.unite.stages.head import fit_head
from unite_sdk.methods.unite.stages.job import Job
from unite_sdk.models.backend import run_network
from unite_sdk.models.student import Student, ViewAverage
from unite_sdk.runtime.backends import plans
from unite_sdk.runtime.classifier import Classifier
from unite_sdk.runtime.manifest import Manifest
from unite_sdk.training.device import arithmetic
from unite_sdk.video.identity import Video
from unite_sdk.video.views import Sampling, open_views
from unite_sdk.video.workers import map_ahead

_ONE_SMALL_VIEW = Sampling(frames=2, size=32, clips=1, crops=1)


class LabelledCheck:
    def __init__(self, place: StrPath, listing: Listing, config: Config) -> None:
        """Fails now, before any long work, if the set does not fit the source's classes or cannot be read."""
        background = next((listing.classes[index] for index in listing.backgrounds(config.footage)), None)
        self._videos, names = find_scored(place, listing.classes, background)
        if shared := sharing_footage(self._videos, listing.given):
            raise UsageError(
                f"{len(shared)} clips, such as {shared[0]}, are in both `--labels` and `--eval` ({place}), so their "
                "scores would flatter the model. Remove them from one."
            )
        self._labels = class_indices(names, listing.classes, listing.aliases)
        errors = dict(zip(self._videos, map_ahead(_read_error, self._videos), strict=True))
        self._reasons = {video: error.reason for video, error in errors.items() if error}
        if all(errors.values()):
            first = errors[self._videos[0]]
            raise UniteError(f"None of the {len(errors)} videos in {place} can be read. The first: {first}")
        for error in filter(None, errors.values()):
            say(f"Unreadable, so it will not be scored: {error}")
        trained = sharing_footage(self._videos, listing.source + listing.negatives)
        if trained:
            say(f"{len(trained)} of the evaluation videos are also in the source or the negatives. They count apart.")
        self._seen = dict.fromkeys(sharing_footage(self._videos, listing.target), Seen.UNLABELLED)
        self._seen |= dict.fromkeys(trained, Seen.LABELLED)

    def measure(self, finished: Finished, kept: str) -> Answers:
        """Of `adapted`, `zero_shot`, and any `start`, `source_only`, `quick` and `finetuned`."""
        job = finished.job
        manifest = finished.model.manifest
        precision = _precision(finished)

        def scored(network: nn.Module, manifest: Manifest, name: str, fast: bool = False) -> dict[int, np.ndarray]:
            backend = run_network(network.to(job.domains.target.device), manifest, precision)
            return self._score(Classifier(backend, manifest), name, fast)[0]

        adapted, mean_views = self._score(finished.classifier, "adapted model")
        rows = {"adapted": adapted}
        if start := job.networks.start:
            as_it_was = start.manifest.model_copy(update={"classes": manifest.classes})
            network = ViewAverage(job.scorer.student_at("start"), start.measures)
            rows["start"] = scored(network, as_it_was, "earlier model")
        elif job.has_quick:
            bare = manifest.model_copy(update={"measures": {}, "early_exit": None})
            rows["source_only"] = scored(ViewAverage(_source_only(job)), bare, "model without adapting", fast=True)
        for name, checkpoint in CANDIDATES.items():
            if checkpoint == kept:
                rows[name] = adapted
            elif job.checkpoints.has(checkpoint):
                network = ViewAverage(job.scorer.student_at(checkpoint), job.measures(checkpoint))
                rows[name] = scored(network, manifest, f"{name} model")
        zero_shot = deepcopy(job.networks.baseline)  # its weights get rounded
        one_view = Sampling(manifest.sampling.frames, zero_shot.teacher.size, 1, 1)
        plain = manifest.model_copy(update={"sampling": one_view, "measures": {}})
        rows["zero_shot"] = scored(ViewAverage(zero_shot), plain, "zero-shot model")
        return self._paired(rows, manifest.classes, kept, mean_views)

    def _score(self, classifier: Classifier, name: str, fast: bool = False) -> tuple[dict[int, np.ndarray], float]:
        """The readable videos' probabilities by position, and the mean number of views."""
        positions = range(len(self._videos))
        rows, readable, mean_views = classifier.labelled_scores(self._videos, positions, fast, f"Scoring the {name}")
        return dict(zip(readable, rows, strict=True)), mean_views

    def _paired(
        self, rows: dict[str, dict[int, np.ndarray]], classes: list[str], kept: str, mean_views: float
    ) -> Answers:
        """On the videos that every model could read."""
        common = set.intersection(*map(set, rows.values()))
        positions = sorted(common)
        videos = [self._videos[position] for position in positions]
        lost = [video for position, video in enumerate(self._videos) if position not in common]
        return Answers(
            classes=classes,
            videos=videos,
            labels=np.array(self._labels)[positions],
            seen=[self._seen.get(video, Seen.NEVER) for video in videos],
            probabilities={name: np.stack([each[position] for position in positions]) for name, each in rows.items()},
            kept_as=next((name for name, checkpoint in CANDIDATES.items() if checkpoint == kept), None),
            unreadable={video: self._reasons.get(video, "part of it cannot be decoded") for video in lost},
            mean_views=mean_views,
        )


def _precision(finished: Finished) -> str:
    job = finished.job
    device = job.domains.target.device
    if device.type == "cuda":
        return plans(finished.model, "torch", str(device), job.config.precision)[0].precision
    return "bf16" if arithmetic(device) == torch.bfloat16 else "fp32"


def _source_only(job: Job) -> Student:
    """The quick model of a run that had seen nothing of the target: neither its videos nor any `--labels`."""
    student = job.scorer.student_at("quick")
    assert student.trend is not None
    if job.data.given:
        source, labels = job.quick.source
        prompts = job.networks.students_prompts
        fit_head(student, source, labels, source, None if prompts is None else prompts[: job.data.listing.known], None)
    student.trend.centre.copy_(student.trend.source_centre)
    return student


def _read_error(video: Video) -> VideoError | None:
    try:
        open_views(video, _ONE_SMALL_VIEW).whole()
    except VideoError as error:
        return error
    return None
