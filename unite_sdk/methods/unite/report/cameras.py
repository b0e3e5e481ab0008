"""Break the diagnostics down by the target's sub-folders, so that one failing camera shows."""

import os
from pathlib import Path
from statistics import median
from typing import Any

import torch
from torch import Tensor

from unite_sdk.methods.finish import margin_of_error
from unite_sdk.methods.unite.dataset import Dataset
from unite_sdk.methods.unite.report.scores import Answers
from unite_sdk.video.identity import Video

Row = dict[str, Any]

_ENOUGH_VIDEOS = 5
_BEHIND = 20  # points below the median of the other folders


def by_camera(data: Dataset, probabilities: Tensor, teacher_classes: Tensor, answers: Answers | None) -> dict[str, Row]:
    """Empty when the target is one folder. A test video counts for the camera whose folder it lies in."""
    if not data.listing.target:
        return {}
    root = Path(os.path.commonpath([video.path.absolute().parent for video in data.listing.target]))

    def camera(video: Video) -> str:
        return next(iter(video.path.absolute().parent.relative_to(root).parts), ".")

    names = sorted({camera(video) for video in data.listing.target})
    if len(names) < 2:
        return {}
    number = {name: index for index, name in enumerate(names)}
    homes = torch.full((len(data.target),), -1)
    homes[: data.own_videos] = torch.tensor([number[camera(cached.video)] for cached in data.target[: data.own_videos]])
    homes[torch.from_numpy(data.idle)] = -1
    lost = [camera(video) for video in set(data.listing.target) & data.unreadable.keys()]
    cameras = {video.path.parent.resolve(): camera(video) for video in data.listing.target}
    tested = [cameras.get(video.path.parent.resolve()) for video in answers.videos] if answers else []
    hits = answers.hits("adapted").tolist() if answers else []
    confidence, predicted = probabilities.max(dim=1)
    rows: dict[str, Row] = {}
    for name in names:
        mine = homes == number[name]
        my_hits = [hit for hit, home in zip(hits, tested, strict=True) if home == name]
        rows[name] = {"videos": int(mine.sum()), "unreadable": lost.count(name)}
        rows[name] |= {"tested": len(my_hits), "right": sum(my_hits)}
        if mine.any():
            rows[name] |= {
                "confidence": 100 * confidence[mine].mean().item(),
                "teacher_agreement": 100 * (predicted == teacher_classes)[mine].float().mean().item(),
                "commonest": data.classes[predicted[mine].mode().values],
            }
    for row in rows.values():
        row["warning"] = warning(row, [other for other in rows.values() if other is not row])
    return rows


def warning(row: Row, others: list[Row]) -> str | None:
    if row["unreadable"] > row["videos"]:
        return "mostly unreadable"
    if not row["videos"]:
        return "no usable activity"
    if row["tested"] >= _ENOUGH_VIDEOS and (tested := sum(other["tested"] for other in others)) >= _ENOUGH_VIDEOS:
        top1 = 100 * row["right"] / row["tested"]
        if top1 + margin_of_error(top1, row["tested"]) < 100 * sum(other["right"] for other in others) / tested:
            return "less accurate than the others"
    if row["videos"] >= _ENOUGH_VIDEOS and (peers := [other for other in others if other["videos"] >= _ENOUGH_VIDEOS]):
        for key in ("confidence", "teacher_agreement"):
            if row[key] < median(peer[key] for peer in peers) - _BEHIND:
                return "well behind the others"
    return None
