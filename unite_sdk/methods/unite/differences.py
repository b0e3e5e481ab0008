"""Whether the target differs from the source in a way that the network will see."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from unite_sdk.video.pixels import Pixels
from unite_sdk.video.regions import LEAST_ZOOM

Look = dict[str, float]

# What the target is called when it has less of a measure, and more.
_WORDS = {
    "length": ("shorter clips", "longer clips"),
    "brightness": ("a darker picture", "a brighter picture"),
    "contrast": ("less contrast", "more contrast"),
    "colour": ("less colour", "more colour"),
    "detail": ("a softer picture", "more detail or noise"),
    "motion": ("less motion", "more motion"),
    "actor_size": ("smaller actors", "larger actors"),
}
_LEAST_RATIO = 1.5
_ORDINARY = 0.1, 0.9  # quantiles of the source's own videos
_WHOLE_PICTURE = 0.9  # a shaking camera, rather than an actor of this size
_FAINTEST = 1  # grey level, under which a ratio means nothing
_PHOTOGRAPH = {"brightness": 107.0, "contrast": 56.0}  # what `normalise_exposure` gives every clip
_LEAST_CONTRAST = 5  # and the least that it stretches


@dataclass(frozen=True)
class Measures:
    """One domain's videos."""

    seconds: list[float]
    looks: list[Look]
    actor_sizes: list[float]

    @property
    def actor_size(self) -> float | None:
        return round(float(np.median(self.actor_sizes)), 2) if self.actor_sizes else None


@dataclass(frozen=True)
class Difference:
    matters: bool
    reason: str


_SMALL = Difference(False, "the two are close")
_FAMILIAR = Difference(False, "the source varies as much")
_ALL_MOVES = Difference(False, "the whole picture moves")
_EVENED_OUT = Difference(False, "exposure is evened out")


def look_of(frames: Pixels) -> Look:
    """In grey levels from 0 to 255."""
    red, green, blue = np.moveaxis(frames.astype(np.float32), -1, 0)
    grey = (red + green + blue) / 3
    return {
        "brightness": grey.mean(),
        "contrast": grey.std(),
        "colour": np.hypot((red - green).std(), (blue - green).std()),
        "detail": np.abs(np.diff(grey, axis=2)).mean(),
        "motion": grey.std(axis=0).mean(),
    }


def compare(source: Measures, target: Measures, normalises_exposure: bool) -> dict[str, Difference]:
    if not source.looks or not target.looks:
        return {}
    differences = {"length": _judge("length", source.seconds, target.seconds)}
    as_filmed = _compare_looks(source.looks, target.looks)
    differences |= as_filmed
    if normalises_exposure:
        as_seen = _compare_looks(list(map(_exposed, source.looks)), list(map(_exposed, target.looks)))
        for name, seen in as_seen.items():
            differences[name] = _EVENED_OUT if as_filmed[name] != _SMALL and seen == _SMALL else seen
    if source.actor_size and target.actor_size:
        sizes = _judge("actor_size", [source.actor_size], [target.actor_size], LEAST_ZOOM)
        differences["actor_size"] = _ALL_MOVES if sizes.matters and target.actor_size >= _WHOLE_PICTURE else sizes
    return differences


def conclusion(differences: Mapping[str, Difference]) -> str:
    if not differences:
        return "There are no readable videos to compare."
    reasons = [difference.reason for difference in differences.values() if difference.matters]
    if not reasons:
        return (
            "No difference here matters. These measures miss a new viewpoint, scene or cast, "
            "so adapting may still help: `--eval` shows how much."
        )
    listed = " and ".join(filter(None, (", ".join(reasons[:-1]), reasons[-1])))
    return (
        f"The target has {listed}. That is unlike what a model learns from the source, "
        "so adapt, and check the result with `--eval`."
    )


def _exposed(look: Look) -> Look:
    gain = _PHOTOGRAPH["contrast"] / max(look["contrast"], _LEAST_CONTRAST)
    return {name: gain * level for name, level in look.items()} | {"brightness": _PHOTOGRAPH["brightness"]}


def _compare_looks(source: Sequence[Look], target: Sequence[Look]) -> dict[str, Difference]:
    def levels(looks: Sequence[Look], name: str) -> list[float]:
        return [max(look[name], _FAINTEST) for look in looks]

    return {name: _judge(name, levels(source, name), levels(target, name)) for name in source[0]}


def _judge(name: str, source: Sequence[float], target: Sequence[float], ratio: float = _LEAST_RATIO) -> Difference:
    """It matters if the target's median is far from the source's, and few of the source's videos are like it."""
    low, high = np.quantile(source, _ORDINARY)
    usual, found = np.median(source), np.median(target)
    if usual / ratio < found < usual * ratio:
        return _SMALL
    if low <= found <= high:
        return _FAMILIAR
    less, more = _WORDS[name]
    return Difference(True, less if found < usual else more)
