"""A run's model as `unite predict` will run it."""

from dataclasses import dataclass
from functools import cached_property

from unite_sdk.methods.unite.stages.job import Job
from unite_sdk.runtime.backends import open_backend
from unite_sdk.runtime.classifier import Classifier
from unite_sdk.runtime.manifest import ModelFolder


@dataclass(frozen=True)
class Finished:
    job: Job
    model: ModelFolder

    @cached_property
    def classifier(self) -> Classifier:
        """On a CPU the export itself. On a GPU that could mean building an engine."""
        device = self.job.domains.target.device
        name = "torch" if device.type == "cuda" else "auto"
        return Classifier(open_backend(self.model, name, str(device), self.job.config.precision), self.model.manifest)
