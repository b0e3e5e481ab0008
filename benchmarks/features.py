"""Time every feature through every interface, beside what it should cost: python benchmarks/features.py [PART...]

On the CPU, with random weights. The inputs are sizes and formats that no other benchmark uses.
"""

import argparse
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import httpx

import costs
import kitchen
import site_features
from costed import (
    CLIP_SECONDS,
    METER,
    RUNTIME_FLAGS,
    SIDE,
    TRAINING_IMPORTS,
    Inputs,
    empty_cache,
    knowing_the_view_cost,
    loading,
    opened,
    timed,
    unite,
)
from server import serving
from synthetic import CLASSES
from unite_sdk import Adapter, HandCentricAdapter, Predictor, Run, inspect
from unite_sdk.datasets.discovery import find_videos
from unite_sdk.methods.handcentric import adapter as hand_adapter
from unite_sdk.methods.handcentric.job import HandJob
from unite_sdk.methods.unite import adapter
from unite_sdk.methods.unite.report.record import Record
from unite_sdk.runtime.manifest import ModelFolder
from unite_sdk.training import checkpoints

_SMALLEST_COMMAND = "import rich.console, typer; typer.run(lambda flag=False: None)"


@contextmanager
def timing_calls(owner: object, name: str, feature: str, inputs: str, known_cost: float = 0) -> Iterator[None]:
    """For one step of a longer job. `feature` may refer to the call's arguments."""
    function = getattr(owner, name)

    def call(*arguments: Any, **options: Any) -> Any:
        with timed(feature.format(*arguments), "python", inputs, known_cost):
            return function(*arguments, **options)

    with patch.object(owner, name, call):
        yield


def time_inspect(inputs: Inputs) -> None:
    (source, target), teacher = inputs.domains(), inputs.settings()["teacher"]
    filling = inputs.filling(2 * inputs.per_domain)
    empty_cache()
    with timed("inspect", "cli", inputs.name, filling + costs.starting(TRAINING_IMPORTS)):
        unite("inspect", "--source", source, "--target", target, "--set", f"teacher={teacher}")
    empty_cache()
    with timed("inspect, filling the cache", "python", inputs.name, filling):
        inspect(source, target, settings={"teacher": teacher})


def time_adapt(inputs: Inputs) -> None:
    shutil.rmtree(inputs.run, ignore_errors=True)
    job = Adapter(*inputs.domains(), inputs.run, preset="cpu", device="cpu", settings=inputs.settings())
    reading = inputs.reading(inputs.per_domain)
    with ExitStack() as stack:
        for step in (
            (Adapter, "_prepare", "adapt: preparing", inputs.name),
            (checkpoints, "train", "adapt: {0.name}", inputs.name),
            (adapter, "export_model", "adapt: export", inputs.name, reading),
            (Record, "gather", "adapt: report", inputs.name),
        ):
            stack.enter_context(timing_calls(*step))
        with knowing_the_view_cost(), timed("adapt", "python", inputs.name, reading):
            job.fit()


def time_exports(inputs: Inputs) -> None:
    METER.measure_view(ModelFolder.open(inputs.run))
    copy, copying = inputs.run.with_name("copy"), costs.verified_copy(inputs.run / "model/model.onnx")
    for precision in ("fp32", "fp16", "int8", "fp8"):
        with timed(f"export {precision}", "python", inputs.name, copying) as cost:
            Run(inputs.run).export(precision=precision, device="cpu")
        if precision == "fp16":
            with timed("export fp16", "cli", inputs.name, cost[0] + costs.starting("import onnxruntime, torch")):
                unite("export", inputs.run, "--precision", precision, "--device", "cpu")
    shutil.rmtree(copy, ignore_errors=True)
    with timed("export triton", "cli", inputs.name, copying + costs.starting("import av, numpy")):
        unite("export", inputs.run, "--format", "triton", "--out", copy)


def time_using(inputs: Inputs) -> None:
    labelled, recording = inputs.folder("labelled", inputs.predicted), inputs.looped("long", inputs.recording_seconds)
    clips, predictor = [video.path for video in find_videos(labelled)], opened(inputs.run)
    (events := recording.with_name("events.csv")).write_text(f"path,start,end,label\n{recording.name},1,3,{CLASSES[0]}")
    per_clip, loops = inputs.reading(1), inputs.recording_seconds / CLIP_SECONDS
    whole, scanned = loops * costs.decoding(clips[:1], 4, SIDE), (min(loops, 24) + 4) * per_clip
    with serving(inputs.run, *RUNTIME_FLAGS) as (url, _), httpx.Client(base_url=url, timeout=600) as client:
        client.post("/predict", files={"file": inputs.clip.read_bytes()})
        uses: list[tuple[str, float, Callable[[], object], list[object], str | None, list[Path]]] = [
            ("predict", len(clips) * per_clip, lambda: predictor.predict(labelled), [labelled], "/predict", clips),
            ("evaluate", len(clips) * per_clip, lambda: predictor.evaluate(labelled), [labelled], None, []),
            (
                "predict a recording",
                costs.listing_packets(recording) + scanned,
                lambda: predictor.predict(recording),
                [recording],
                None,
                [],
            ),
            ("watch", whole, lambda: list(predictor.watch(recording, fast=True)), [recording, "--fast"], None, []),
            ("watch a clip", per_clip, lambda: list(predictor.watch(clips[0])), clips[:1], "/timeline", clips[:1]),
        ]
        for feature, reading, in_python, arguments, route, uploads in uses:
            with timed(feature, "python", inputs.name, reading) as cost:
                in_python()
            with timed(feature, "cli", inputs.name, cost[0] + loading(inputs.run)):
                unite(feature.split()[0], inputs.run, *arguments, *RUNTIME_FLAGS)
            if route:
                with timed(feature, "http", inputs.name, cost[0]):
                    for upload in uploads:
                        client.post(route, files={"file": upload.read_bytes()}).raise_for_status()
        with timed("evaluate events", "python", inputs.name, whole):
            predictor.evaluate_events(events, fast=True)


def time_handcentric(inputs: Inputs) -> None:
    root, name = inputs.out / inputs.name / "hands", inputs.name
    shutil.rmtree(root, ignore_errors=True)
    hands = kitchen.write_hand_pictures(root / "pictures")
    steps = {"pretrained": False, "tsm.steps": inputs.per_domain // 2, "detector.steps": inputs.per_domain // 4}
    settings = steps | {"ta3n.steps": 4 * inputs.per_domain}
    job = HandCentricAdapter(*inputs.domains(), root / "run", hands=hands, device="cpu", settings=settings)
    frames, side = job.config.frames, job.config.size
    per_clip = costs.decoding([inputs.clip], 6 * frames, side)
    per_clip += costs.optical_flow(5 * frames, side * inputs.size[0] // inputs.size[1], side)
    empty_cache()
    with ExitStack() as stack:
        for step in (
            (HandCentricAdapter, "_read", "handcentric: reading and flow", name, 2 * inputs.per_domain * per_clip),
            (HandJob, "train_extractors", "handcentric: extractors", name),
            (hand_adapter, "train_detector", "handcentric: detector", name),
            (HandJob, "features", "handcentric: features of the {2}", name),
            (HandJob, "align", "handcentric: align", name),
            (HandCentricAdapter, "_export", "handcentric: export", name, 16 * per_clip),
        ):
            stack.enter_context(timing_calls(*step))
        with knowing_the_view_cost():
            run = job.fit()
    labelled, predictor = inputs.folder("labelled", inputs.predicted), Predictor(run, device="cpu")
    predictor.predict(inputs.clip)
    with timed("handcentric: predict", "python", name, inputs.predicted * per_clip) as cost:
        predictor.predict(labelled)
    with timed("handcentric: predict", "cli", name, cost[0] + loading(run.path)):
        unite("predict", run.path, labelled, "--device", "cpu")


def time_start_up(inputs: Inputs) -> None:
    for arguments in (["--help"], ["cache"]):
        with timed(f"unite {arguments[0]}", "cli", inputs.name, costs.starting(_SMALLEST_COMMAND)):
            unite(*arguments)


PARTS = {
    "start": time_start_up,
    "inspect": time_inspect,
    "adapt": time_adapt,
    "export": time_exports,
    "use": time_using,
    **site_features.PARTS,
    "handcentric": time_handcentric,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}, in that order")
    parser.add_argument("--inputs", nargs="+", default=["small", "large"])
    parser.add_argument("--out", type=Path, default=Path("runs/features"))
    arguments = parser.parse_args()
    out = arguments.out.absolute()
    os.environ |= {"UNITE_CACHE": str(out / "cache"), "UNITE_STATE": str(out / "state")}
    sets = Inputs("small", (480, 270), ".mkv", 10, 1, 40, out), Inputs("large", (1280, 720), ".ts", 50, 10, 600, out)
    with METER.counting():
        for inputs in (each for each in sets if each.name in arguments.inputs):
            for part in arguments.parts:
                METER.measure_rate()
                PARTS[part](inputs)


if __name__ == "__main__":
    main()
