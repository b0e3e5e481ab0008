"""`footage.py`'s cases for false alarms, on real footage in which none of the actions happens.

DATA is the task `courtyard` or `fight`, beside `nothing/`. The models are `--quick` ones.
`courtyard`'s source was filmed in the car park of `nothing/`. Its clips show whether a model rejects that scene itself.
"""

from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Any

import accuracy
import wide
from unite_sdk import Adapter, Predictor
from unite_sdk.datasets.discovery import find_videos
from unite_sdk.runtime.manifest import Manifest
from unite_sdk.runtime.watching.false_alarms import FalseAlarms
from unite_sdk.runtime.watching.replay import Replay
from unite_sdk.video.identity import Video

_VIOLENT = ("kick", "punch", "push")


def no_negatives(data: Path, out: Path) -> dict[str, Any]:
    return _measured(data, out, negatives=[], unseen=_car_park(data))


def with_negatives(data: Path, out: Path) -> dict[str, Any]:
    return _measured(data, out, *_halves(data))


def same_camera(data: Path, out: Path) -> dict[str, Any]:
    """`courtyard` the other way round: the target, the negatives and all that is scored come from the car park."""
    courtyard = data.parent / "courtyard"
    source = out / "source.csv"
    source.write_text("path,label\n" + "".join(f"{path},{label}\n" for path, label in _target_and_test(courtyard)))
    actions = accuracy.clips_of(courtyard / "source")
    target = _listed([path for path, _ in actions[::2]], out / "target.txt")
    negatives, unseen = _halves(data)
    predictor = _adapted(source, target, negatives, out)
    return {"car_park": _false_alarms(predictor, unseen), "right": _right_answers(predictor, actions[1::2])}


def _measured(data: Path, out: Path, negatives: list[Path], unseen: list[Path]) -> dict[str, Any]:
    predictor = _adapted(data / "source", data / "target", negatives, out)
    elsewhere = [video.path for video in find_videos(data.parent / "nothing/elsewhere")]
    actions = [(path, label) for path, label in _target_and_test(data) if label in predictor.manifest.actions]
    in_car_park = [clip for clip in accuracy.clips_of(data.parent / "courtyard/source") if clip[1] in _VIOLENT]
    if "fighting" in predictor.classes:
        in_car_park = [(path, "fighting") for path, _ in in_car_park]
    places = {"car_park": _false_alarms(predictor, unseen), "elsewhere": _false_alarms(predictor, elsewhere)}
    hours = sum(place["after"]["hours"] for place in places.values())
    labelled = {
        when: sum(place[when]["hours"] * place[when]["labelled"] for place in places.values()) / hours
        for when in ("before", "after")
    }
    right = {"right": _right_answers(predictor, actions), "right_in_car_park": _right_answers(predictor, in_car_park)}
    return {"labelled": labelled} | right | places


def _adapted(source: Path, target: Path, negatives: list[Path], out: Path) -> Predictor:
    listed = _listed(negatives, out / "negatives.txt") if negatives else None
    return wide.opened(Adapter(source, target, out / "run", quick=True, negatives=listed).fit())


def _variants(manifest: Manifest) -> dict[str, Manifest]:
    """`before` is the same model without "none of these", and `unchecked` has no thresholds either."""
    before = manifest.model_copy(update={"measures": {}})
    unchecked = before.model_copy(update={"thresholds": dict.fromkeys(manifest.classes, 0)})
    return {"unchecked": unchecked, "before": before, "after": manifest}


def _watched(predictor: Predictor, paths: list[Path]) -> Replay:
    return Replay.of(predictor.classifier, [Video(path) for path in paths], None, False, "videos")


def _false_alarms(predictor: Predictor, paths: list[Path]) -> dict[str, Any]:
    replay = _watched(predictor, paths)
    variants = _variants(predictor.manifest)
    return {name: asdict(FalseAlarms.of(replay, variants[name])) for name in ("before", "after")}


def _right_answers(predictor: Predictor, clips: accuracy.Clips) -> dict[str, int]:
    """How many clips have their own class as the longest action that `watch` reports."""
    replay = _watched(predictor, [path for path, _ in clips])
    counts = {"clips": len(clips)}
    for name, manifest in _variants(predictor.manifest).items():
        segments = defaultdict(list)
        for segment in replay.segments(manifest):
            segments[segment.source].append(segment)
        counts[name] = sum(wide.longest_action(segments[str(path)]) == label for path, label in clips)
    return counts


def _target_and_test(data: Path) -> accuracy.Clips:
    return accuracy.clips_of(data / "target_labels.csv") + accuracy.clips_of(data / "test")


def _car_park(data: Path) -> list[Path]:
    return [video.path.resolve() for video in find_videos(data.parent / "nothing/car_park")]


def _halves(data: Path) -> tuple[list[Path], list[Path]]:
    """In the order of the recordings that the clips were cut from, so that the halves show other people."""
    paths = sorted(_car_park(data), key=lambda path: int(path.stem.split("_")[1]))
    return paths[: len(paths) // 2], paths[len(paths) // 2 :]


def _listed(paths: list[Path], path: Path) -> Path:
    path.write_text("".join(f"{each}\n" for each in paths))
    return path


CASES = {case.__name__: case for case in (no_negatives, with_negatives, same_camera)}
