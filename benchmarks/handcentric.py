"""Measure the hand-centric method with the `cpu` preset: python benchmarks/handcentric.py DATA [CASE...]

DATA holds `hands/`, `night/`, `dark/` and `studio/`.
"""

import shutil
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from hand_detector import detector
from meaa_parts import meaa_parts
from PIL import Image

import kitchen
from cases import run_cases
from unite_sdk import HandCentricAdapter, Predictor
from unite_sdk.datasets.discovery import find_labelled
from unite_sdk.methods.handcentric.adapter import STEPS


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


def camera(task: str, data: Path, out: Path) -> dict[str, Any]:
    """The target's clips and the test clips are scored together."""
    data, scored = data / task, out / "scored.tsv"
    rows = [pair for name in ("test", "target_labels.csv") for pair in zip(*find_labelled(data / name), strict=True)]
    scored.write_text("".join(f"{video.path.resolve()}\t{label}\n" for video, label in rows))
    adapter = HandCentricAdapter(data / "source", data / "target", out / "run", eval=scored, preset="cpu")
    return timed_run(adapter, len(rows) + len(find_labelled(data / "source")[0]), min((data / "test").iterdir()))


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
    """The whole system, from the parts that the cases `night` and `detector-selftrain` trained, on a few clips."""
    videos, labels = find_labelled(data / "night/source")
    rows = list(zip(videos, labels, strict=True))[::8]
    (listed := out / "few.tsv").write_text("".join(f"{video.path.resolve()}\t{label}\n" for video, label in rows))
    files, settings = {"hands": data / "hands/boxes.csv", "eval": listed}, {"ta3n.members": 1}
    adapter = HandCentricAdapter(listed, listed, out / "run", preset="cpu", settings=settings, **files)
    borrow(adapter, out.parent.glob("night/run/checkpoints/tsm-*"))
    borrow(adapter, out.parent.glob("detector-selftrain/courtyard-0/checkpoints/*"))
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
    "detector": partial(detector, adapt=False),
    "detector-selftrain": partial(detector, adapt="selftrain"),
    "detector-meaa": partial(detector, adapt=True),
    "meaa-parts": meaa_parts,
    **{task: partial(camera, task) for task in ("night", "dark", "studio")},
    "with-detector": with_detector,
    "synthetic": synthetic,
}


if __name__ == "__main__":
    run_cases(__doc__, CASES, Path("runs/handcentric-benchmark"))
