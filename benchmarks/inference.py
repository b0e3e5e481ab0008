"""Time file-to-label beside the peers: python benchmarks/inference.py [--model RUN --clips FOLDER]

Weights are random and videos generated, so `--fast` replays the view counts of a real model.
With a real `--model` and its `--clips`, it also times those, and measures how often `--fast` agrees.
"""

import argparse
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path
from typing import Any
from unittest.mock import patch

import httpx
import numpy as np
import torch

import baseline
import with_openvino
from memory import peak_mb
from recordings import write_looped
from server import serving
from synthetic import CLASSES, linked, random_weights, write_model, write_panning
from timing import now, seconds, show
from unite_sdk import Predictor, UniteError
from unite_sdk.datasets.discovery import find_videos
from unite_sdk.methods.unite.estimate import forward_flops, matrix_rate
from unite_sdk.methods.unite.networks import Networks, Pretrained
from unite_sdk.methods.unite.presets import resolve_config
from unite_sdk.methods.unite.prompts import fill
from unite_sdk.models.vit import Architecture
from unite_sdk.runtime import classifier, early_exit
from unite_sdk.runtime.backends import plans
from unite_sdk.runtime.backends.providers import OPENVINO, PROVIDERS
from unite_sdk.runtime.cpu import native_precisions
from unite_sdk.runtime.manifest import MANIFEST, ModelFolder, graph_name
from unite_sdk.runtime.probes import views_per_second

ON_GPU = torch.cuda.is_available()
# Views by number of videos, as `agreement` recorded them for the `cpu` model on the night test clips.
RECORDED_VIEWS = {1: 89, 2: 25, 3: 9, 4: 2, 6: 2, 8: 8, 10: 1, 12: 2}
Peers = dict[str, dict[str, float]]
"""By input and peer, seconds a video."""


def random_model(preset: str, out: Path, tiny: bool) -> Path:
    path = out / preset
    if not (path / MANIFEST).exists() or not ModelFolder.open(path).has(graph_name("fp32")):  # that comes last
        config = resolve_config(preset, False, random_weights(preset, out, tiny))
        student = Networks(config, Pretrained(config, torch.device("cpu")), CLASSES, fill("{}", CLASSES)).student
        torch.nn.init.normal_(student.head.weight, std=0.05)  # a head of zeros would let any engine pass its check
        write_model(path, student, "fp16" if ON_GPU else "int8")  # what `auto` takes for a trained model
    return path


@contextmanager
def replayed_view_counts(videos: int) -> Iterator[None]:
    """Every view really runs, but its answer is replaced: undecided until the recorded count is reached."""
    quantiles = np.quantile(
        list(Counter(RECORDED_VIEWS).elements()), (np.arange(videos) + 0.5) / videos, method="higher"
    )
    counts = cycle(np.random.default_rng(0).permutation(quantiles).tolist())

    def score_views(views: Any, run: Callable[..., np.ndarray], lead: float, classes: int) -> tuple[np.ndarray, int]:
        left = next(counts)

        def replay(pixels: np.ndarray) -> np.ndarray:
            nonlocal left
            left -= len(pixels)
            return np.zeros_like(run(pixels)) + np.eye(1, len(CLASSES)) * (left <= 0)

        return early_exit.score_views(views, replay, lead, classes)

    with patch.object(classifier, "score_views", score_views):
        yield


def peers(model: Path) -> dict[str, Callable[[], Callable[[Path], str]]]:
    if not find_spec("decord"):
        show(error="The peers need decord.")
        return {}
    found = {"eager": partial(baseline.Baseline, model)}
    if not ON_GPU and "bf16" in native_precisions():
        found["eager_bf16"] = partial(baseline.Baseline, model, in_bf16=True)
    if not ON_GPU and OPENVINO.is_installed:
        found["openvino"] = partial(with_openvino.WithOpenVino, model)
    return found


def in_python(
    model: Path, name: str, inputs: dict[str, list[Path]], backends: list[str], is_real: bool = False
) -> Peers:
    """Seconds a video, with the model already loaded. With no `backends`, in each that is present."""
    theirs: Peers = {case: {} for case in inputs}
    for peer, load in peers(model).items():
        classify = load()
        classify(next(iter(inputs.values()))[0])
        for case, videos in inputs.items():
            each = partial(lambda run, videos: list(map(run, videos)), classify, videos)
            theirs[case][peer] = seconds(each, repeats(videos)) / len(videos)
    present = [plan.provider.name for plan in plans(ModelFolder.open(model)) if plan.provider.runs_graphs or ON_GPU]
    for backend in dict.fromkeys(backends or present):
        started = now()
        try:
            predictor = Predictor(model, backend, "cuda" if ON_GPU else "cpu")
        except UniteError as error:
            show(model=name, backend=backend, error=str(error))
            continue
        if ON_GPU:  # before compiling
            show(model=name, path=str(predictor), opening_seconds=now() - started, **model_alone(predictor))
        show(model=name, path=str(predictor), warm_up_seconds=seconds(predictor.warm_up), **model_alone(predictor))
        for case, videos in inputs.items():
            with peak_mb() as peak:
                full = seconds(partial(predictor.predict, videos), repeats(videos)) / len(videos)
            row = theirs[case] | speedups(theirs[case], full)
            if len(videos) > 1:
                many = videos * (1 if is_real or ON_GPU else 4)  # enough videos to show the recorded spread
                with replayed_view_counts(len(many)) if not is_real else nullcontext():
                    fast = seconds(partial(predictor.predict, many, True), repeats(videos)) / len(many)
                row |= {"fast": fast, "fast_over_eager": speedups(theirs[case], fast).get("over_eager")}
            show(model=name, path=str(predictor), interface="python", input=case, **row, peak_mb=peak[0])
    return theirs


def repeats(videos: list[Path]) -> int:
    return 3 if len(videos) == 1 else 2


def speedups(theirs: dict[str, float], ours: float) -> dict[str, float]:
    if not theirs:
        return {"ours": ours}
    return {"ours": ours, "over_eager": theirs["eager"] / ours, "over_fastest": min(theirs.values()) / ours}


def over_http(model: Path, name: str, inputs: dict[str, list[Path]], theirs: Peers) -> None:
    """Uploads to `unite serve`, four at a time, beside the peers in-process."""
    with serving(model) as (url, _), httpx.Client(timeout=600) as client, ThreadPoolExecutor(4) as pool:

        def post(video: Path) -> None:
            client.post(f"{url}/predict", files={"file": video.read_bytes()}).raise_for_status()

        for case, videos in inputs.items():
            if "minutes" not in case:
                ours = seconds(lambda videos=videos: list(pool.map(post, videos)), repeats(videos)) / len(videos)
                show(model=name, interface="http", input=case, **speedups(theirs[case], ours))


def model_alone(predictor: Predictor) -> dict[str, float]:
    rate = views_per_second(predictor.classifier.run.backend, predictor.manifest, 10 if ON_GPU else 1)
    flops = rate * forward_flops(Architecture.model_validate(predictor.manifest.architecture))
    return {"views_per_s": rate, "share_of_matrix_rate": flops / matrix_rate(torch.device(predictor.device))}


def in_the_shell(model: Path, name: str, inputs: dict[str, list[Path]]) -> None:
    """Seconds for the whole command, start-up included."""
    starts = {"eager": [baseline.__file__], "ours": ["-m", "unite_sdk", "predict"]}
    if "openvino" in peers(model):
        starts["openvino"] = [with_openvino.__file__]
    for case, videos in inputs.items():
        run = partial(subprocess.run, check=True, capture_output=True)
        times = {
            who: seconds(partial(run, [sys.executable, *start, model, *videos]), 2) for who, start in starts.items()
        }
        ours = times.pop("ours")
        show(model=name, interface="cli", input=case, **times, **speedups(times, ours))


def agreement(model: Path, clips: list[Path]) -> None:
    """Of the default precision with FP32, and of `--fast` with all views."""
    predictor = Predictor(model)
    full, fast = predictor.predict(clips), predictor.predict(clips, fast=True)
    exact = Predictor(model, precision="fp32").predict(clips)
    scores = [np.array([list(answer.probabilities.values()) for answer in answers]) for answers in (exact, full, fast)]
    labels = [each.argmax(axis=1) for each in scores]
    differences = np.abs(scores[0] - scores[1]).max(axis=1)
    show(
        path=str(predictor),
        videos=len(clips),
        labels_as_fp32=100 * float(np.mean(labels[0] == labels[1])),
        median_difference=float(np.median(differences)),
        largest_difference=float(differences.max()),
        fast_labels_as_full=100 * float(np.mean(labels[1] == labels[2])),
        views=dict(sorted(Counter(answer.views for answer in fast).items())),
    )


def generated_inputs(out: Path, tiny: bool) -> dict[str, list[Path]]:
    out.mkdir(parents=True, exist_ok=True)
    small = write_panning(out / "240p.mp4", *((64, 48, 24) if tiny else (320, 240)))
    large = write_panning(out / "1080p.mp4", *((128, 72, 24) if tiny else (1920, 1080)))
    scale = 16 if ON_GPU else 1
    return {
        "240p": [small],
        "1080p": [large],
        "240p folder": sorted(linked(small, out / f"240p-{scale}", 8 * scale).iterdir()),
        "1080p folder": sorted(linked(large, out / f"1080p-{scale}", min(4 * scale, 32)).iterdir()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--clips", type=Path)
    parser.add_argument(
        "--only", nargs="+", default=["base"] if ON_GPU else ["cpu", "base"], help="cpu, base, real, agreement"
    )
    parser.add_argument("--backends", nargs="+", default=[], help="by default, each that is present")
    parser.add_argument("--brief", action="store_true", help="only short clips, and only from Python")
    parser.add_argument("--tiny", action="store_true", help="tiny networks and videos, to rehearse")
    parser.add_argument("--out", type=Path, default=Path("runs/speed"))
    arguments = parser.parse_args()
    out = arguments.out / "tiny" if arguments.tiny else arguments.out
    if absent := [PROVIDERS[name] for name in arguments.backends if not PROVIDERS[name].is_installed]:
        show(error=absent[0].not_installed)
        return

    def measure(model: Path, name: str, inputs: dict[str, list[Path]]) -> None:
        theirs = in_python(model, name, inputs, arguments.backends, is_real=name == "real")
        if not ON_GPU and not arguments.brief:
            over_http(model, name, inputs, theirs)

    if arguments.model:
        clips = [video.path for video in find_videos(arguments.clips)]
        if "agreement" in arguments.only:
            agreement(arguments.model, clips)
        if "real" in arguments.only:
            measure(arguments.model, "real", {"folder": clips[:: 1 if ON_GPU else 6]})
    for name in [name for name in ("cpu", "base") if name in arguments.only]:
        model, inputs = random_model(name, out, arguments.tiny), generated_inputs(out, arguments.tiny)
        if name == "base" and not ON_GPU and not arguments.tiny:  # too slow for more
            measure(model, name, {"240p": inputs["240p"]})
        elif arguments.brief:
            measure(model, name, inputs)
        else:
            long = write_looped(out / "long.mp4", inputs["1080p"][0], 600)
            measure(model, name, inputs | {"10 minutes of 1080p": [long]})
            in_the_shell(model, name, {case: inputs[case] for case in ("240p", "1080p", "240p folder")})


if __name__ == "__main__":
    main()
