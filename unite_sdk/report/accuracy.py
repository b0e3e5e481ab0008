"""Score a finished run on labelled target videos. This is the only place where their labels are read."""

from copy import deepcopy

from torch import nn

from unite_sdk.data.dataset import Listing
from unite_sdk.models.backend import HalfBackend, TorchBackend
from unite_sdk.models.student import ViewAverage
from unite_sdk.progress import say
from unite_sdk.runtime.classifier import Classifier
from unite_sdk.runtime.manifest import Manifest
from unite_sdk.runtime.metrics import Evaluation
from unite_sdk.stages.job import Job
from unite_sdk.video.classes import class_indices
from unite_sdk.video.discovery import StrPath, find_labelled
from unite_sdk.video.views import Sampling


class LabelledCheck:
    def __init__(self, place: StrPath, listing: Listing) -> None:
        """Fails now, before any long work, if the set does not fit the source's classes."""
        self._videos, names = find_labelled(place)
        self._labels = class_indices(names, listing.classes, listing.aliases)
        trained = {video.digest() for video in listing.source if video.path.exists()}
        if seen := sum(video.path.exists() and video.digest() in trained for video in self._videos):
            say(f"{seen} of the evaluation videos are also in the source, so their scores will flatter the model.")

    def measure(self, job: Job, kept: str, in_half: bool) -> dict[str, Evaluation]:
        """`zero_shot`, `finetuned` if stage 2 ran, and `adapted`, all by the path that `unite evaluate` takes."""
        manifest, networks = job.manifest(kept), job.networks
        one_view = {"sampling": Sampling(manifest.sampling.frames, networks.baseline.size, clips=1, crops=1)}
        zero_shot = self._score(networks.baseline, manifest.model_copy(update=one_view), "teacher", in_half)
        results = {"zero_shot": zero_shot}
        by_moment = {}
        for name, moment in (("finetuned", "finetune"), ("adapted", kept)):
            if job.snapshots.has(moment):
                if moment not in by_moment:
                    job.snapshots.load(moment)
                    by_moment[moment] = self._score(networks.student, manifest, f"{name} model", in_half)
                results[name] = by_moment[moment]
        return results

    def _score(self, network: nn.Module, manifest: Manifest, name: str, in_half: bool) -> Evaluation:
        average = ViewAverage(deepcopy(network))  # a copy is not compiled for training, and may lose precision
        backend = (HalfBackend if in_half else TorchBackend)(average, manifest)
        return Classifier(backend, manifest).evaluate(self._videos, self._labels, title=f"Scoring the {name}")
