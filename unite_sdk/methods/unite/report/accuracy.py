"""Score a finished run on labelled target videos. This is the only place where those of `--eval` are read."""

from copy import deepcopy

import torch

from unite_sdk.common.files import StrPath
from unite_sdk.common.progress import say
from unite_sdk.datasets.classes import class_indices
from unite_sdk.datasets.labels import find_scored, sharing_footage
from unite_sdk.errors import UniteError, UsageError, VideoError
from unite_sdk.methods.unite.config import Config
from unite_sdk.methods.unite.listing import Listing
from unite_sdk.methods.unite.stages.job import Job
from unite_sdk.models.backend import run_network
from unite_sdk.models.student import ViewAverage
from unite_sdk.runtime.backends import Backend, open_backend, plans
from unite_sdk.runtime.classifier import Classifier
from unite_sdk.runtime.manifest import Manifest, ModelFolder
from unite_sdk.runtime.metrics import Evaluation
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
        errors = [error for error in map_ahead(_read_error, self._videos) if error]
        if len(errors) == len(self._videos):
            raise UniteError(f"None of the {len(errors)} videos in {place} can be read. The first: {errors[0]}")
        for error in errors:
            say(f"Unreadable, so it will not be scored: {error}")
        trained = {video.digest() for video in listing.source if video.path.exists()}
        if seen := sum(video.path.exists() and video.digest() in trained for video in self._videos):
            say(f"{seen} of the evaluation videos are also in the source, so their scores will flatter the model.")

    def measure(self, job: Job, kept: str, model: ModelFolder) -> dict[str, Evaluation]:
        """`zero_shot`, `adapted`, and any `start`, `quick` and `finetuned`, each scored as `unite evaluate` would."""
        manifest, teacher, device = model.manifest, job.networks.baseline, job.domains.target.device
        asked = job.config.precision
        if device.type == "cuda":
            precision = plans(model, "torch", str(device), asked)[0].precision
        else:
            precision = "bf16" if arithmetic(device) == torch.bfloat16 else "fp32"

        results = {"adapted": self._score(open_finished(job, model), manifest, "adapted model")}
        for name, checkpoint in {"quick": "quick", "finetuned": "finetune"}.items():
            if checkpoint == kept:
                results[name] = results["adapted"]
            elif job.checkpoints.has(checkpoint):
                network = ViewAverage(job.scorer.student_at(checkpoint), job.measures(checkpoint)).to(device)
                backend = run_network(network, manifest, precision)
                results[name] = self._score(backend, manifest, f"{name} model")
        if start := job.networks.start:
            as_it_was = start.manifest.model_copy(update={"classes": manifest.classes})
            network = ViewAverage(job.scorer.student_at("start"), start.measures).to(device)
            results["start"] = self._score(run_network(network, as_it_was, precision), as_it_was, "earlier model")
        one_view = manifest.model_copy(
            update={"sampling": Sampling(manifest.sampling.frames, teacher.teacher.size, 1, 1), "measures": {}}
        )
        # A copy, since its weights get rounded.
        backend = run_network(ViewAverage(deepcopy(teacher)), one_view, precision)
        return results | {"zero_shot": self._score(backend, one_view, "teacher")}

    def _score(self, backend: Backend, manifest: Manifest, name: str) -> Evaluation:
        return Classifier(backend, manifest).evaluate(self._videos, self._labels, title=f"Scoring the {name}")


def open_finished(job: Job, model: ModelFolder) -> Backend:
    """On a CPU the export itself. On a GPU that could mean building an engine."""
    device = job.domains.target.device
    return open_backend(model, "torch" if device.type == "cuda" else "auto", str(device), job.config.precision)


def _read_error(video: Video) -> VideoError | None:
    try:
        open_views(video, _ONE_SMALL_VIEW).whole()
    except VideoError as error:
        return error
    return None
