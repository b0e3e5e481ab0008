"""Stage 2: supervised training on the source."""

import torch
import torch.nn.functional as F
from torch import Tensor

from unite_sdk.data.batches import Batch
from unite_sdk.data.loader import Stream
from unite_sdk.methods.unite.stages.base import StudentStage
from unite_sdk.methods.unite.stages.job import Job


class Finetune(StudentStage):
    """Stage 3 keeps one of these, under its own `name`, for the source half of its loss."""

    def __init__(self, job: Job, name: str = "finetune") -> None:
        config, domains = job.config, job.domains
        super().__init__(job, config.finetune, len(domains.source.videos))
        self.name = name
        balance_by = domains.source_labels if config.balance_classes else None
        self._stream = Stream(domains.source, name, config.finetune.augmentation, balance_by)
        self._labels = torch.from_numpy(domains.source_labels).to(domains.source.device)

    def load(self, samples: range) -> dict[str, Batch]:
        return {"source": self._stream.load(samples)}

    def losses(self, **batches: Batch) -> dict[str, Tensor]:
        """Eq. 1: cross-entropy on unmasked source clips."""
        source = batches["source"]
        logits = self.student(source.clips(), None, source.path_draws, from_source=True)
        labels = self._labels[source.indices]
        return {
            "loss": F.cross_entropy(logits, labels),
            "accuracy": (logits.argmax(dim=1) == labels).float().mean(),
        }
