"""Train and score the hand detector on EgoHands: from a living room to a courtyard and to an office."""

import csv
from collections.abc import Callable
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import torch
from torchvision.ops import box_iou

from unite_sdk.datasets.boxes import Box, read_picture_boxes
from unite_sdk.methods.handcentric.clips import read_boxed_picture
from unite_sdk.methods.handcentric.config import PRESETS, HandConfig
from unite_sdk.methods.handcentric.detector import HandDetector
from unite_sdk.methods.handcentric.job import train_detector
from unite_sdk.models.student import as_clips
from unite_sdk.runs.overrides import resolve
from unite_sdk.video.pixels import Pixels

Pictures = dict[Path, list[Box]]
TARGETS = "courtyard", "office"
_SEEDS = range(4)  # the plain detector's scores vary threefold
_HELD_OUT_SHARE = 0.25


@torch.no_grad()
def ap50(detector: HandDetector, pictures: Pictures, short_side: int) -> float:
    """The area under the interpolated precision-recall curve, as PASCAL VOC from 2010."""
    found = []
    for path, boxes in pictures.items():
        picture, truth = read_boxed_picture(path, boxes, short_side)
        (guesses,), (scores,) = detector(as_clips(torch.from_numpy(picture.copy())[None, None])[0])
        overlaps, taken = box_iou(guesses, torch.from_numpy(truth).float()), set()
        for score, row in zip(scores[scores > 0].tolist(), overlaps[scores > 0], strict=True):
            hit = bool(len(row) and row.max() >= 0.5 and int(row.argmax()) not in taken)
            taken |= {int(row.argmax())} if hit else set()
            found.append((score, hit))
    hits = np.array([hit for _, hit in sorted(found, reverse=True)])
    precision = np.maximum.accumulate((hits.cumsum() / np.arange(1, len(hits) + 1))[::-1])[::-1]
    return float(precision[hits].sum() / sum(map(len, pictures.values())))


def read_splits(data: Path) -> dict[str, Pictures]:
    """The last quarter of each living-room video is held out."""
    pictures = read_picture_boxes(data / "hands/boxes.csv")
    with (data / "hands/boxes.csv").open() as file:
        videos = {row["filename"]: row["video"] for row in csv.DictReader(file)}
    splits: dict[str, Pictures] = {name: {} for name in ("train", "living_room", *TARGETS)}
    for video in sorted(set(videos.values())):
        paths = sorted(path for path in pictures if videos[path.name] == video)
        for number, path in enumerate(paths):
            split = "train" if number < (1 - _HELD_OUT_SHARE) * len(paths) else "living_room"
            splits[next((name for name in TARGETS if name.upper() in video), split)][path] = pictures[path]
    return splits


def configured(seed: int, **settings: Any) -> HandConfig:
    return resolve(PRESETS, "cpu", "cpu", {"seed": seed, "detector": settings})


def frames_of(pictures: Pictures, short_side: int) -> Callable[[np.random.Generator], Pixels]:
    """Training gets a target's frames, and never its boxes."""
    paths = list(pictures)
    return lambda rng: read_boxed_picture(paths[rng.integers(len(paths))], [], short_side)[0]


def trained(splits: dict[str, Pictures], target: str, config: HandConfig, out: Path) -> HandDetector:
    folder = out / (f"{target}-{config.seed}" if config.detector.adapt else str(config.seed)) / "checkpoints"
    return train_detector(config, splits["train"], frames_of(splits[target], config.size), folder, torch.device("cpu"))


def detector(data: Path, out: Path, adapt: bool | str) -> dict[str, Any]:
    """For each target and seed, AP50 there and in the living room."""
    splits, scores = read_splits(data), dict[str, list[float]]()
    for target in TARGETS:
        for config in (configured(seed, adapt=adapt) for seed in _SEEDS):
            network = trained(splits, target, config, out)
            for name, place in {target: target, f"living_room_for_{target}": "living_room"}.items():
                scores.setdefault(name, []).append(ap50(network, splits[place], config.size))
    return {f"ap50_{name}": {"mean": mean(each), "seeds": each} for name, each in scores.items()}
