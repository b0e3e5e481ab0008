"""Time file-to-label beside the baseline: python benchmarks/inference.py [--model RUN --clips FOLDER]

Weights are random and videos generated, so `--fast` replays the view counts of a real model.
With a real `--model` and its `--clips`, it also times those, and measures how often `--fast` agrees.
"""

import argparse
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import cycle
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

import baseline
from memory import peak_mb
from recordings import write_looped
from synthetic import CLASSES, linked, write_panning, write_random_clip
from timing import seconds, show
from unite_sdk import Predictor, UniteError
from unite_sdk.export.attention import write_graphs
from unite_sdk.export.folder import save_model
from unite_sdk.export.onnx import trace
from unite_sdk.export.precision import to_fp16
from unite_sdk.models.build import Networks, architectures
from unite_sdk.models.clip import Clip
from unite_sdk.models.encoder import Architecture
from unite_sdk.models.prompts import fill
from unite_sdk.models.student import ViewAverage
from unite_sdk.overrides import resolve_config
from unite_sdk.runtime import classifier, early_exit
from unite_sdk.runtime.backends import installed_backends, open_backend
from unite_sdk.runtime.manifest import MANIFEST, Manifest
from unite_sdk.runtime.probes import probe, views_per_second
from unite_sdk.training.estimate import forward_flops, matrix_rate
from unite_sdk.video.activity import IDLE_BELOW
from unite_sdk.video.discovery import find_videos
from unite_sdk.video.pixels import RESIZE
from unite_sdk.video.recordings import Windowing
from unite_sdk.video.views import Sampling

ON_GPU = torch.cuda.is_available()
# Views by number of videos, as `agreement` recorded them for the `cpu` model on the night test clips.
RECORDED_VIEWS = {1: 89, 2: 25, 3: 9, 4: 2, 6: 2, 8: 8, 10: 1, 12: 2}


def random_model(preset: str, out: Path) -> Path:
    if not (path := out / preset).joinpath(MANIFEST).exists():
        teacher = write_random_clip(out / f"clip-{preset}", 32 if preset == "cpu" else 16)
        config = resolve_config(preset, False, {"teacher": teacher})
        shape = architectures(config)[0]
        student = Networks(config, shape, Clip(teacher, torch.device("cpu")), CLASSES, fill("{}", CLASSES)).student
        manifest = Manifest(
            classes=CLASSES,
            class_aliases={},
            sampling=Sampling(shape.frames, shape.size),
            resize=RESIZE,
            architecture=shape.model_dump(),
            windowing=Windowing(5, shape.frames, 25, IDLE_BELOW),
        )
        model, graph = save_model(path, manifest, student.state_dict()), trace(ViewAverage(student).eval(), manifest)
        if ON_GPU:
            (half := type(graph)()).CopyFrom(graph)
            for name in write_graphs(to_fp16(half), path, "fp16"):
                model.record(name)
            manifest.references["fp16"] = probe(open_backend(model, "torch", "cuda", "fp32"), manifest).tolist()
        for name in write_graphs(graph, path, "fp32"):
            model.record(name)
    return path


@contextmanager
def replayed_view_counts(videos: int) -> Iterator[None]:
    """Every view really runs, but its answer is replaced: undecided until the recorded count is reached."""
    quantiles = np.quantile(
        list(Counter(RECORDED_VIEWS).elements()), (np.arange(videos) + 0.5) / videos, method="higher"
    )
    counts = cycle(np.random.default_rng(0).permutation(quantiles).tolist())

    def score_views(views: Any, run: Callable[..., np.ndarray], lead: float) -> tuple[np.ndarray, int]:
        left = next(counts)

        def replay(pixels: np.ndarray) -> np.ndarray:
            nonlocal left
            left -= len(pixels)
            return np.zeros_like(run(pixels)) + np.eye(1, len(CLASSES)) * (left <= 0)

        return early_exit.score_views(views, replay, lead)

    with patch.object(classifier, "score_views", score_views):
        yield


def in_python(model: Path, name: str, inputs: dict[str, list[Path]], is_real: bool = False) -> None:
    """Seconds a video, with the model already loaded."""
    theirs, repeats = baseline.Baseline(model), 2 if ON_GPU else 1
    theirs(next(iter(inputs.values()))[0])
    before = {
        case: seconds(lambda videos=videos: list(map(theirs, videos)), repeats) for case, videos in inputs.items()
    }
    for backend in installed_backends() if ON_GPU else ["onnx"]:
        try:
            predictor = Predictor(model, backend, "cuda" if ON_GPU else "cpu")
        except UniteError as error:
            show(model=name, backend=backend, error=str(error))
            continue
        show(model=name, backend=backend, warm_up_seconds=seconds(predictor.warm_up), **model_alone(predictor))
        for case, videos in inputs.items():
            with peak_mb() as peak:
                full = seconds(lambda ours=predictor, videos=videos: ours.predict(videos), repeats)
            row = {"baseline": before[case] / len(videos), "ours": full / len(videos), "speedup": before[case] / full}
            if len(videos) > 1:
                turns = 1 if is_real or ON_GPU else 4  # enough videos to show the recorded spread
                with replayed_view_counts(turns * len(videos)) if not is_real else nullcontext():
                    fast = (
                        seconds(lambda ours=predictor, many=turns * videos: ours.predict(many, True), repeats) / turns
                    )
                row |= {"fast": fast / len(videos), "fast_speedup": before[case] / fast}
            show(model=name, backend=backend, interface="python", input=case, **row, peak_mb=peak[0])


def model_alone(predictor: Predictor) -> dict[str, float]:
    rate = views_per_second(predictor.classifier.run.backend, predictor.manifest, 10 if ON_GPU else 1)
    flops = rate * forward_flops(Architecture.model_validate(predictor.manifest.architecture))
    return {"views_per_s": rate, "share_of_matrix_rate": flops / matrix_rate(torch.device(predictor.device))}


def in_the_shell(model: Path, name: str, inputs: dict[str, list[Path]]) -> None:
    """Seconds for the whole command, start-up included."""
    for case, videos in inputs.items():
        theirs, ours = (
            seconds(
                lambda line=[sys.executable, *start, model, *videos]: subprocess.run(
                    line, check=True, capture_output=True
                )
            )
            for start in ([baseline.__file__], ["-m", "unite_sdk", "predict"])
        )
        show(model=name, interface="cli", input=case, baseline=theirs, ours=ours, speedup=theirs / ours)


def agreement(model: Path, clips: list[Path]) -> None:
    predictor = Predictor(model)
    full, fast = predictor.predict(clips), predictor.predict(clips, fast=True)
    same = 100 * float(np.mean([one.label == other.label for one, other in zip(full, fast, strict=True)]))
    show(videos=len(clips), agreement=same, views=dict(sorted(Counter(answer.views for answer in fast).items())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--clips", type=Path)
    parser.add_argument(
        "--only", nargs="+", default=["base"] if ON_GPU else ["cpu", "base"], help="cpu, base, real, agreement"
    )
    parser.add_argument("--out", type=Path, default=Path("runs/speed"))
    arguments = parser.parse_args()
    out, scale = arguments.out, 16 if ON_GPU else 1
    if arguments.model:
        clips = [video.path for video in find_videos(arguments.clips)]
        if "agreement" in arguments.only:
            agreement(arguments.model, clips)
        if "real" in arguments.only:
            in_python(arguments.model, "real", {"folder": clips[:: 1 if ON_GPU else 6]}, is_real=True)
    for name in [name for name in ("cpu", "base") if name in arguments.only]:
        small, large = write_panning(out / "240p.mp4", 320, 240), write_panning(out / "1080p.mp4", 1920, 1080)
        inputs = {
            "240p": [small],
            "1080p": [large],
            "10 minutes of 1080p": [write_looped(out / "long.mp4", large, 600)],
            "240p folder": sorted(linked(small, out / f"240p-{scale}", 8 * scale).iterdir()),
            "1080p folder": sorted(linked(large, out / f"1080p-{scale}", min(4 * scale, 32)).iterdir()),
        }
        is_slow = name == "base" and not ON_GPU
        in_python(model := random_model(name, out), name, {"240p": [small]} if is_slow else inputs)
        if not is_slow:
            in_the_shell(model, name, {case: inputs[case] for case in ("240p", "1080p", "240p folder")})


if __name__ == "__main__":
    main()
