"""Measure the hand-centric method with the `cpu` preset: python benchmarks/handcentric.py DATA [CASE...]

DATA holds `hands/` and `night/`.
"""

import csv
import shutil
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision.ops import box_iou

import kitchen
from cases import run_cases
from unite_sdk import HandCentricAdapter, Predictor
from unite_sdk.datasets.boxes import Box, read_picture_boxes
from unite_sdk.datasets.discovery import find_labelled
from unite_sdk.methods.handcentric.adapter import STEPS
from unite_sdk.methods.handcentric.clips import read_boxed_picture
from unite_sdk.methods.handcentric.config import PRESETS
from unite_sdk.methods.handcentric.detector import HandDetector
from unite_sdk.methods.handcentric.job import train_detector
from unite_sdk.models.student import as_clips
from unite_sdk.runs.overrides import resolve

_HELD_OUT_SHARE = 0.25


@torch.no_grad()
def ap50(detector: HandDetector, pictures: dict[Path, list[Box]], short_side: int) -> float:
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


def detector(data: Path, out: Path, **settings: bool) -> dict[str, Any]:
    """The last quarter of each living-room video is held out. MEAA sees the courtyard's frames, never its boxes."""
    pictures = read_picture_boxes(data / "hands/boxes.csv")
    with (data / "hands/boxes.csv").open() as file:
        videos = {row["filename"]: row["video"] for row in csv.DictReader(file)}
    splits: dict[str, dict[Path, list[Box]]] = {"train": {}, "living_room": {}, "courtyard": {}}
    for video in sorted(set(videos.values())):
        paths = sorted(path for path in pictures if videos[path.name] == video)
        for number, path in enumerate(paths):
            split = "train" if number < (1 - _HELD_OUT_SHARE) * len(paths) else "living_room"
            if "OFFICE" not in video:
                splits["courtyard" if "COURTYARD" in video else split][path] = pictures[path]
    config, targets = resolve(PRESETS, "cpu", "cpu", {"detector": settings}), list(splits["courtyard"])

    def draw_target(rng: np.random.Generator) -> np.ndarray:
        return read_boxed_picture(targets[rng.integers(len(targets))], [], config.size)[0]

    started = time.monotonic()
    trained = train_detector(config, splits.pop("train"), draw_target, out / "checkpoints", torch.device("cpu"))
    minutes = (time.monotonic() - started) / 60
    return {"minutes": minutes} | {f"ap50_{name}": ap50(trained, part, config.size) for name, part in splits.items()}


def timed_run(adapter: HandCentricAdapter, videos: int, sample: Path) -> dict[str, Any]:
    """Reading the videos, flow included, is timed by asking for no step."""
    seconds = {}
    for name, step in ({"reading": []} | {step: [step] for step in STEPS}).items():
        started = time.monotonic()
        run = adapter.fit(step)
        seconds[name] = (time.monotonic() - started) / videos
    predictor = Predictor(run, "onnx", boxes=adapter.boxes)
    started = time.monotonic()
    seconds["predict"] = 1 / len(predictor.predict(sample)) * (time.monotonic() - started)
    results = {name: result.get("action", result)["top1"] for name, result in run.report["evaluation"].items()}
    difference = predictor.manifest.checks["model.onnx"].max_difference
    return {"top1": results, "export_difference": difference, "seconds_per_video": seconds}


def night(data: Path, out: Path) -> dict[str, Any]:
    data, scored = data / "night", out / "scored.tsv"
    rows = [pair for name in ("test", "target_labels.csv") for pair in zip(*find_labelled(data / name), strict=True)]
    scored.write_text("".join(f"{video.path.resolve()}\t{label}\n" for video, label in rows))
    adapter = HandCentricAdapter(data / "source", data / "target", out / "run", eval=scored, preset="cpu")
    return timed_run(adapter, len(rows) + len(find_labelled(data / "source")[0]), data / "test/wave")


def synthetic(_: Path, out: Path) -> dict[str, Any]:
    counts = {"source": 256, "target": 256, "test": 192}
    if not (out / "boxes.csv").exists():
        kitchen.write_kitchens(out, counts)

    def adapter(name: str, hand_features: bool) -> HandCentricAdapter:
        settings = {"size": 96, "tsm.epochs": 3, "hand_features": hand_features}
        files = {"boxes": out / "boxes.csv", "eval": out / "test.csv"}
        return HandCentricAdapter(
            out / "source.csv", out / "target.csv", out / name, preset="cpu", settings=settings, **files
        )

    result = timed_run(adapter("hands", True), sum(counts.values()), out / "test")
    context = adapter("context", False)
    borrow(context, out.glob("hands/checkpoints/tsm-*"))
    return result | {"top1_context_alone": context.fit().report["accuracy"]}


def with_detector(data: Path, out: Path) -> dict[str, Any]:
    """The whole system, from the parts that the cases `night` and `detector-meaa` trained, on a few clips."""
    videos, labels = find_labelled(data / "night/source")
    rows = list(zip(videos, labels, strict=True))[::8]
    (listed := out / "few.tsv").write_text("".join(f"{video.path.resolve()}\t{label}\n" for video, label in rows))
    files, settings = {"hands": data / "hands/boxes.csv", "eval": listed}, {"ta3n.members": 1, "detector.adapt": True}
    adapter = HandCentricAdapter(listed, listed, out / "run", preset="cpu", settings=settings, **files)
    borrow(adapter, [*out.parent.glob("night/run/checkpoints/tsm-*"), *out.parent.glob("detector-meaa/checkpoints/*")])
    result = timed_run(adapter, 2 * len(rows), data / "night/test/wave")
    pictures = np.stack([np.asarray(Image.open(path)) for path in sorted(data.glob("hands/images/*LIVING*"))[:10]])
    for name, clip in {"hands": pictures, "no_hands": np.full_like(pictures, 90)}.items():
        exported, reference = (
            Predictor(adapter.out, backend).predict(clip).probabilities for backend in ("onnx", "torch")
        )
        result[f"difference_{name}"] = max(abs(exported[label] - reference[label]) for label in reference)
    return {key: value for key, value in result.items() if key != "top1"}


def borrow(adapter: HandCentricAdapter, checkpoints: Iterable[Path]) -> None:
    """Steps whose results are already in a run are not repeated."""
    adapter.fit([])
    (adapter.out / "checkpoints").mkdir(exist_ok=True)
    for path in checkpoints:
        shutil.copy(path, adapter.out / "checkpoints")


CASES = {
    "detector": lambda data, out: detector(data, out, adapt=False),
    "detector-meaa": lambda data, out: detector(data, out, adapt=True),
    "night": night,
    "with-detector": with_detector,
    "synthetic": synthetic,
}


if __name__ == "__main__":
    run_cases(__doc__, CASES, Path("runs/handcentric-benchmark"))
