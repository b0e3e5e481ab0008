"""The parts of `features.py` for what a site does after its first run. They use the run of the part `adapt`."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import httpx
from fastapi.testclient import TestClient

import costs
from costed import (
    CLIP_SECONDS,
    RUNTIME_FLAGS,
    SIDE,
    TRAINING_IMPORTS,
    VIEW_FRAMES,
    Inputs,
    empty_cache,
    knowing_the_view_cost,
    loading,
    opened,
    timed,
    unite,
)
from pasting import HEIGHT, WIDTH, Patch, Scene
from recordings import frames_of, write_looped
from server import serving
from services import Hook
from synthetic import CLASSES, write_panning
from unite_sdk import Adapter, Labeller, Run
from unite_sdk.runtime.manifest import WEIGHTS, ModelFolder
from unite_sdk.serve import labelling
from unite_sdk.serve.answers import Answers
from unite_sdk.video.identity import Video

_PREVIEW_SIZE = 640, 360
_SITE = """
cameras:
  yard: {{url: "{video}", masks: [[0, 0, 0.3, 0.1]], zones: [[0.4, 0, 1, 1]]}}
rules:
  - {{threshold: 0}}
"""


def time_both(
    feature: str, inputs: Inputs, known_cost: float, in_python: Callable[[], object], arguments: Sequence[object]
) -> float:
    """With a loaded model, and as a command. Returns the cost without starting."""
    with timed(feature, "python", inputs.name, known_cost) as cost:
        in_python()
    with timed(feature, "cli", inputs.name, cost[0] + loading(inputs.run)):
        unite(*arguments, *RUNTIME_FLAGS)
    return cost[0]


def time_quick_runs(inputs: Inputs) -> None:
    """Each starts with an empty cache."""
    source, target = inputs.domains()
    out = inputs.run.with_name("quick")
    settings = {key: inputs.settings()[key] for key in ("teacher", "describe_classes")}
    flags = [flag for key, value in settings.items() for flag in ("--set", f"{key}={value}")]
    count = inputs.per_domain
    labels = inputs.clip.with_name("labels.csv")
    rows = (f"{inputs.clip.name},{number / 30:.3f},end,{CLASSES[number % 10]}\n" for number in range(count // 5 + 10))
    labels.write_text("path,start,end,label\n" + "".join(rows))
    negatives = inputs.folder("negatives", count // 2)
    runs = {
        "adapt --quick": ({"source": source, "target": target}, 2 * count),
        "adapt --quick --negatives": ({"source": source, "target": target, "negatives": negatives}, 5 * count // 2),
        "adapt --quick --from --labels": ({"start_from": inputs.run, "labels": labels}, count + count // 5 + 10),
    }
    for feature, (places, clips) in runs.items():
        _start_afresh(out)
        reading = inputs.filling(clips) + inputs.reading(min(count, 16))
        with knowing_the_view_cost(), timed(feature, "python", inputs.name, reading) as cost:
            Adapter(**places, out=out, quick=True, device="cpu", settings=settings).fit()
        _start_afresh(out)
        named = [part for name, place in places.items() for part in (f"--{name.removeprefix('start_')}", place)]
        with timed(feature, "cli", inputs.name, cost[0] + costs.starting(TRAINING_IMPORTS)):
            unite("adapt", *named, "--out", out, "--quick", "--device", "cpu", *flags)


def _start_afresh(run: Path) -> None:
    shutil.rmtree(run, ignore_errors=True)
    empty_cache()


def time_labelling(inputs: Inputs) -> None:
    listed = inputs.run.with_name("picks.csv")
    weights = costs.verifying(inputs.run / "model" / WEIGHTS)
    with timed("label --csv", "python", inputs.name, weights):
        Labeller(inputs.run, device="cpu").write_csv(listed)
    with timed("label --csv", "cli", inputs.name, weights + costs.starting("import av, torch")):
        unite("label", inputs.run, "--csv", listed, "--device", "cpu")

    answers = Answers(inputs.run.with_name("answers.csv"))
    answers.begin("benchmark", [Video(inputs.clip), Video(inputs.clip, end=CLIP_SECONDS - 0.01)])
    frames = 30 * CLIP_SECONDS
    cost = costs.CORES * costs.decoding([inputs.clip], frames, _PREVIEW_SIZE[1]) + costs.encoding(
        frames, *_PREVIEW_SIZE
    )
    with TestClient(labelling.create_app(answers, CLASSES, None), base_url="http://localhost") as client:
        client.get("/clips/0.mp4")
        with timed("label: playing a clip", "http", inputs.name, cost):
            client.get("/clips/1.mp4").raise_for_status()


def time_choosing(inputs: Inputs) -> None:
    run = inputs.run
    labelled = inputs.folder("labelled", inputs.predicted)
    model, other = opened(run), opened(run)
    arguments = "evaluate", run, labelled, "--against", run
    with timed("evaluate --against", "python", inputs.name, inputs.reading(inputs.predicted)) as cost:
        model.compare(labelled, other)
    with timed("evaluate --against", "cli", inputs.name, cost[0] + 2 * loading(run)):
        unite(*arguments, *RUNTIME_FLAGS)

    shutil.rmtree(run / "model-quick", ignore_errors=True)
    copying = costs.verified_copy(run / "model" / WEIGHTS) + costs.verified_copy(run / "model/model.onnx")
    with timed("export --candidate", "python", inputs.name, copying + inputs.reading(min(inputs.per_domain, 16))):
        Run(run).export(precision="fp32", candidate="quick", device="cpu")
    shutil.rmtree(run / "model-quick")


def time_false_alarms(inputs: Inputs) -> None:
    """Calibrating changes the manifest, which is then put back."""
    run = inputs.run
    manifest = ModelFolder.open(run).manifest
    predictor = opened(run)
    seconds = inputs.recording_seconds // 5
    footage = {
        "a recording": inputs.looped("ordinary", seconds),
        "clips": inputs.folder("ordinary", seconds // CLIP_SECONDS),
    }
    reading = seconds / CLIP_SECONDS * costs.decoding([inputs.clip], 4, SIDE)
    for name, place in footage.items():
        arguments = "evaluate", run, "--negatives", place
        time_both(
            f"evaluate --negatives, {name}", inputs, reading, lambda at=place: predictor.false_alarms(at), arguments
        )
    place = footage["a recording"]
    arguments = "calibrate", run, "--negatives", place, "--max-false-alarms", 1000
    time_both("calibrate", inputs, reading, lambda: predictor.calibrate(place, max_false_alarms=1000), arguments)
    ModelFolder(run / "model", manifest).save()


def time_regions(inputs: Inputs) -> None:
    """A small patch of a 1080p scene moves, and then rests, so that it is never learnt and ignored."""
    run, folder = inputs.run, inputs.run.parent
    moving = list(frames_of(write_panning(folder / "actor.mp4", 320, 240, 90)))
    scene = Scene(write_panning(folder / "still.mp4", WIDTH, HEIGHT, 1))
    clip = scene.write(folder / "wide.mp4", [Patch([*moving, *[moving[-1]] * 30], 1200, 600)], 30)
    loops = inputs.recording_seconds // 10 // CLIP_SECONDS
    recording = write_looped(folder / "wide-long.mp4", clip, loops * CLIP_SECONDS)
    predictor = opened(run)
    assert predictor.predict(clip).box, "the actor got no region"

    reading = costs.decoding([clip], VIEW_FRAMES, SIDE)
    cost = time_both("predict, a region", inputs, reading, lambda: predictor.predict(clip), ["predict", run, clip])
    with serving(run, *RUNTIME_FLAGS) as (url, _), httpx.Client(base_url=url, timeout=600) as client:
        client.post("/predict", files={"file": clip.read_bytes()})
        with timed("predict, a region", "http", inputs.name, cost):
            client.post("/predict", files={"file": clip.read_bytes()}).raise_for_status()

    reading = loops * costs.decoding([clip], 4, SIDE)
    time_both("watch, a region", inputs, reading, lambda: list(predictor.watch(recording)), ["watch", run, recording])

    site, snapshots = folder / "site.yaml", folder / "snapshots"
    site.write_text(_SITE.format(video=recording))
    with closing(Hook()) as hook:
        time_both(
            "watch --site --webhook --snapshots",
            inputs,
            reading,
            lambda: list(predictor.watch(site=site, webhook=hook.url, snapshots=snapshots)),
            ["watch", run, "--site", site, "--webhook", hook.url, "--snapshots", snapshots],
        )
        hook.take()


def time_doctor(inputs: Inputs) -> None:
    """Each back end is tried in a process of its own."""
    imports = ("import onnxruntime", "from unite_sdk.runtime.backends import openvino", "import torch")
    with timed("doctor", "cli", inputs.name, sum(map(costs.starting, imports))):
        unite("doctor")


PARTS = {
    "labelling": time_labelling,
    "choosing": time_choosing,
    "alarms": time_false_alarms,
    "regions": time_regions,
    "quick": time_quick_runs,
    "doctor": time_doctor,
}
