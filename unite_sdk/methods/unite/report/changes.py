"""What a run did to the model that it started from."""

from typing import Any

import torch

from unite_sdk.methods.unite.stages.job import Job
from unite_sdk.runtime.metrics import Evaluation


@torch.no_grad()
def changes_from_start(job: Job, kept: str, accuracy: dict[str, Evaluation]) -> dict[str, Any]:
    """For each old class: the unlabelled videos that it had, where those went, and its recall if that is known."""
    data = job.data
    start = data.listing.start
    assert start is not None

    def predicted(checkpoint: str) -> torch.Tensor:
        if len(stand_ins := job.quick.stand_ins):
            return job.scorer.student_at(checkpoint).cpu().classify(stand_ins).argmax(dim=1)
        unlabelled = [index for index in range(len(data.target)) if index not in data.given]
        return job.scorer.student(checkpoint).probabilities[unlabelled].argmax(dim=1)

    def recall(model: str, name: str) -> float | None:
        return accuracy[model].per_class.get(name) if accuracy else None

    before = predicted("start")
    after = predicted(kept)
    old = start.manifest.classes
    return {
        "new_classes": data.classes[len(old) :],
        "counted": "stand-ins for the earlier target's videos"
        if len(job.quick.stand_ins)
        else "unlabelled target videos",
        "old_classes": {
            name: {
                "had": int((before == label).sum()),
                "kept": int((after[before == label] == label).sum()),
                "to_new_classes": int((after[before == label] >= len(old)).sum()),
                "recall_before": recall("start", name),
                "recall_after": recall("adapted", name),
            }
            for label, name in enumerate(old)
        },
    }
