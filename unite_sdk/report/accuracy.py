"""Score a finished run on labelled target videos. This is the only place where their labels are read."""

from dataclasses import dataclass

import torch

from unite_sdk.data.dataset import Listing
from unite_sdk.export.folder import sampling_of
from unite_sdk.models.backend import TorchBackend
from unite_sdk.models.student import ViewAverage, as_clips
from unite_sdk.models.teacher import Teacher
from unite_sdk.progress import say
from unite_sdk.runtime.backends import Probabilities
from unite_sdk.runtime.metrics import Evaluation
from unite_sdk.runtime.predictor import Classifier
from unite_sdk.stages.job import Job
from unite_sdk.video.classes import class_indices
from unite_sdk.video.discovery import StrPath, find_labelled
from unite_sdk.video.pixels import Pixels
from unite_sdk.video.views import Sampling


class LabelledCheck:
    def __init__(self, place: StrPath, listing: Listing) -> None:
        """Fails now, before any long work, if the set does not fit the source's classes."""
        self._videos, names = find_labelled(place)
        self._labels, self._classes = class_indices(names, listing.classes, listing.aliases), listing.classes
        trained = {video.digest() for video in listing.source if video.path.exists()}
        if seen := sum(video.path.exists() and video.digest() in trained for video in self._videos):
            say(f"{seen} of the evaluation videos are also in the source, so their scores will flatter the model.")

    def measure(self, job: Job, kept: str) -> dict[str, Evaluation]:
        """`zero_shot`, `finetuned` if stage 2 ran, and `adapted`."""
        config, networks, snapshots, student = job.config, job.networks, job.snapshots, job.networks.student
        one_view = Sampling(student.shape.frames, networks.baseline.size, clips=1, crops=1)
        results = {
            "zero_shot": self._score(Classifier(ZeroShot(networks.baseline), one_view, self._classes), "teacher")
        }
        classifier = Classifier(TorchBackend(ViewAverage(student)), sampling_of(student, config.views), self._classes)
        by_moment = {}
        for name, moment in (("finetuned", "finetune"), ("adapted", kept)):
            if snapshots.has(moment):
                if moment not in by_moment:
                    snapshots.load(moment)
                    by_moment[moment] = self._score(classifier, f"{name} model")
                results[name] = by_moment[moment]
        return results

    def _score(self, classifier: Classifier, name: str) -> Evaluation:
        return classifier.evaluate(self._videos, self._labels, f"Scoring the {name}")


@dataclass
class ZeroShot:
    """The teacher as a back end, so that it is scored by the same path as the student."""

    teacher: Teacher

    def __post_init__(self) -> None:
        self.device = str(next(self.teacher.parameters()).device)

    @torch.inference_mode()
    def __call__(self, views: Pixels) -> Probabilities:
        probabilities, _, _ = self.teacher.zero_shot(as_clips(torch.from_numpy(views).to(self.device)))
        return probabilities.unflatten(0, views.shape[:2]).mean(dim=1).cpu().numpy()
