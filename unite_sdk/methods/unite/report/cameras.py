"""Break the diagnostics down by the target's sub-folders, so that one failing camera shows."""

import os
from pathlib import Path
from statistics import median
from typing import Any

import torch
from torch import Tensor

from unite_sdk.methods.unite.dataset import Dataset
from unite_sdk.video.identity import Video

_ENOUGH_VIDEOS = 5
_BEHIND = 20  # points below the median folder


def by_camera(data: Dataset, probabilities: Tensor, teacher_classes: Tensor) -> dict[str, dict[str, Any]]:
    """Empty when the target is one folder."""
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
    confidence, predicted = probabilities.max(dim=1)
    rows: dict[str, dict[str, Any]] = {}
    for name in names:
        mine = homes == number[name]
        rows[name] = {"videos": int(mine.sum()), "unreadable": lost.count(name)}
        if mine.any():
            rows[name] |= {
                "confidence": 100 * confidence[mine].mean().item(),
                "teacher_agreement": 100 * (predicted == teacher_classes)[mine].float().mean().item(),
                "commonest": data.classes[predicted[mine].mode().values],
            }
    judged = [row for row in rows.values() if row["videos"] >= _ENOUGH_VIDEOS]
    usual = {key: median(row[key] for row in judged) for key in ("confidence", "teacher_agreement") if judged}
    for row in rows.values():
        is_behind = row["videos"] >= _ENOUGH_VIDEOS and any(row[key] < level - _BEHIND for key, level in usual.items())
        row["warning"] = "no usable activity" if not row["videos"] else "well behind the others" if is_behind else None
    return rows
