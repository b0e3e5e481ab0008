"""What a run did to the model that it started from."""

from typing import Any

import torch

from unite_sdk.methods.unite.report.scores import Answers
from unite_sdk.methods.unite.stages.job import Job


@torch.no_grad()
def changes_from_start(job: Job, kept: str, answers: Answers | None) -> dict[str, Any]:
    """For each old class: the unlabelled videos that it had, where those went, and its recall if that is known."""
    data = job.data
    start = data.listing.start
    assert start is not None

    def predicted(checkpoint: str) -> torch.Tensor:
        if len(stand_ins := job.quick.stand_ins):
            return job.scorer.student_at(checkpoint).cpu().classify(stand_ins).argmax(dim=1)
        unlabelled = [index for index in range(len(data.target)) if index not in data.given]
        return job.scorer.student(checkpoint).probabilities[unlabelled].argmax(dim=1)

    def recalls(model: str) -> dict[str, float]:
        return answers.judged().evaluation(model).per_class if answers else {}

    before = predicted("start")
    after = predicted(kept)
    recall_before, recall_after = recalls("start"), recalls("adapted")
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
                "recall_before": recall_before.get(name),
                "recall_after": recall_after.get(name),
            }
            for label, name in enumerate(old)
        },
    }
