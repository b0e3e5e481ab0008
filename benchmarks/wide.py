"""`footage.py`'s cases for small actors in wide pictures. The scenes are synthetic: see `pasting.py`.

DATA is a task's folder, beside `nothing/`, from which the stills come.
"""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import accuracy
from cases import recorded
from pasting import Patch, Scene, clock, off_centre, swaying
from recordings import write_looped
from timing import CPU_PRECISION
from unite_sdk import Adapter, Predictor, Run
from unite_sdk.runtime.watching.segment import Segment
from unite_sdk.video.areas import Box
from unite_sdk.video.decode import Footage
from unite_sdk.video.identity import Video
from unite_sdk.video.sampling import even_positions

_CLIPS = {"test": 24, "target_labels.csv": 36}
_PAIRS = 15
_SAME_PLACE = 0.3  # the least overlap of a reported box and the pasted clip
_RESTLESS_SECONDS, _RESTLESS_RATE = 50, 10
_STREAM_SECONDS = 30


def model(data: Path, out: Path, target: Path | None = None) -> Predictor:
    run = out / "run" if target else out.parent / "quick"
    if not run.exists():
        Adapter(data / "source", target or data / "target", run, quick=True).fit()
    return opened(run)


def opened(run: Path | Run) -> Predictor:
    """A quick run checks only FP32, which takes three times as long as bf16."""
    return Predictor(run, precision=CPU_PRECISION, device="cpu")


def scene_of(data: Path) -> Scene:
    return Scene(data.parent / "nothing/elsewhere/car.mp4")


def scored_rows(data: Path) -> accuracy.Clips:
    """Test clips, if the task has any, and then target clips."""
    splits = [(accuracy.clips_of(data / name), most) for name, most in _CLIPS.items()]
    return [rows[index] for rows, most in splits for index in even_positions(len(rows), most)]


def rate_of(clip: Path) -> int:
    footage = Footage(Video(clip))
    return round(len(footage.times) / footage.seconds)


def place_of(clips: Sequence[Path], number: int, side: int) -> Patch:
    return off_centre(clips[number], side, np.random.default_rng(number))


def pasted(data: Path, clips: Sequence[Path], folder: Path) -> list[Path]:
    scene = scene_of(data)
    paths = [folder / f"{number:03}.mp4" for number in range(len(clips))]
    for number, path in enumerate(paths):
        if not path.exists():
            scene.write(path, [place_of(clips, number, number % 2)], rate_of(clips[number]))
    return paths


def longest_action(segments: Sequence[Segment]) -> str | None:
    seconds = Counter[str | None]()
    for segment in segments:
        if segment.label:
            seconds[segment.label] += segment.end - segment.start
    return max(seconds, key=seconds.get, default=None)


def scores(predictor: Predictor, paths: Sequence[Path], labels: Sequence[str]) -> dict[str, Any]:
    """For `watch`, a clip is right if its longest action is its own, or if it is background and has none."""
    events = [None if label == predictor.manifest.background else label for label in labels]
    predicted = [answer.label == label for answer, label in zip(predictor.stream(paths), labels, strict=True)]
    watched = [longest_action(list(predictor.watch(path))) == event for path, event in zip(paths, events, strict=True)]
    return {
        name: {"right": sum(marks), "wrong": np.flatnonzero(~np.array(marks)).tolist()}
        for name, marks in (("predict", predicted), ("watch", watched))
    }


def small_actors(data: Path, out: Path) -> dict[str, Any]:
    """How many clips are right as they are, and pasted into the scene."""
    predictor = model(data, out)
    clips, labels = zip(*scored_rows(data), strict=True)
    wide = pasted(data, clips, out.parent / "pasted")
    return {"clips": len(clips), "tight": scores(predictor, clips, labels), "pasted": scores(predictor, wide, labels)}


def wide_target(data: Path, out: Path) -> dict[str, Any]:
    """The same pasted clips, with a model whose target is the pasted target clips."""
    clips, labels = zip(*scored_rows(data), strict=True)
    wide = pasted(data, clips, out.parent / "pasted")
    target = out / "target.txt"
    target.write_text("".join(f"{path.absolute()}\n" for path in wide[-_CLIPS["target_labels.csv"] :]))
    return {"clips": len(clips), "pasted": scores(model(data, out, target), wide, labels)}


def pairs(data: Path, out: Path) -> dict[str, Any]:
    """Two clips in one scene, each of which `watch` gets right when it is alone there."""
    predictor = model(data, out)
    clips, labels = zip(*scored_rows(data), strict=True)
    wrong = recorded("small_actors", small_actors, data, out.parent)["pasted"]["watch"]["wrong"]
    actions = [number for number, label in enumerate(labels) if label != predictor.manifest.background]
    right = [number for number in actions if number not in wrong]
    candidates = [(left, other) for left in right for other in right if (left % 2, other % 2) == (0, 1)]
    chosen = [candidates[index] for index in np.random.default_rng(0).permutation(len(candidates))[:_PAIRS]]
    found = 0
    for pair in chosen:
        patches = [place_of(clips, number, number % 2) for number in pair]
        segments = list(predictor.watch(scene_of(data).write(out / "pair.mp4", patches, rate_of(clips[pair[0]]))))
        answers = [longest_action([each for each in segments if _is_at(each, patch.box)]) for patch in patches]
        found += answers == [labels[number] for number in pair]
    return {"pairs": len(chosen), "both_found": found}


def _is_at(segment: Segment, box: Box) -> bool:
    return segment.box is not None and segment.box.overlap(box) >= _SAME_PLACE


def restless(data: Path, out: Path) -> dict[str, Any]:
    """A clip's first frame sways, or a clock runs. A window that never reaches the model can raise no event."""
    predictor = model(data, out)
    scene = scene_of(data)
    frames = _RESTLESS_SECONDS * _RESTLESS_RATE
    person = place_of([scored_rows(data)[0][0]], 0, 0)
    patches = {
        "swaying": person._replace(frames=swaying(person.frames[0], frames, _RESTLESS_RATE)),
        "clock": Patch(clock(scene.part(1100, 20, 780, 72), frames, _RESTLESS_RATE), 1100, 20),
    }
    result = {}
    for name, patch in patches.items():
        path = scene.write(out / f"{name}.mp4", [patch], _RESTLESS_RATE)
        before = predictor.classifier.run.views
        ends = [segment.end for segment in predictor.watch(path) if segment.label]
        result[name] = {"last_event_ends": max(ends, default=None), "views": predictor.classifier.run.views - before}
    return result


def region_costs(data: Path, out: Path) -> dict[str, Any]:
    """CPU seconds with regions and without. The stream's actor rests now and then, so that it is never learnt."""
    predictor = model(data, out)
    clips = [path for path, _ in scored_rows(data)]
    actor = place_of(clips, 0, 0)
    there_and_back = actor._replace(frames=[*actor.frames, *actor.frames[::-1], *[actor.frames[0]] * len(actor.frames)])
    piece = scene_of(data).write(out / "piece.mp4", [there_and_back], rate_of(clips[0]))
    stream = write_looped(out / "stream.mp4", piece, _STREAM_SECONDS)
    jobs = {"stream": lambda: list(predictor.watch(stream)), "tight_clips": lambda: predictor.predict(clips[:8])}
    windowing = predictor.manifest.windowing
    predictor.predict(clips[0])
    result = {}
    for mode, regions in (("with", windowing.regions), ("without", None)):
        predictor.manifest.windowing = replace(windowing, regions=regions)
        for name, job in jobs.items():
            began, views = _cpu_seconds(), predictor.classifier.run.views
            job()
            result[f"{name}_{mode}"] = {
                "seconds": _cpu_seconds() - began,
                "views": predictor.classifier.run.views - views,
            }
    return result


def _cpu_seconds() -> float:
    """Of this process and its decoders."""
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())


CASES = {case.__name__: case for case in (small_actors, wide_target, pairs, restless, region_costs)}
