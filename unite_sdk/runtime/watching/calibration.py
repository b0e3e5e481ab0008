"""Choose the thresholds that give a rate of false alarms, and show what that costs in recall."""

import math
from dataclasses import dataclass

from unite_sdk.common.files import StrPath
from unite_sdk.datasets.discovery import find_videos
from unite_sdk.errors import UniteError, UsageError
from unite_sdk.runtime.classifier import Classifier
from unite_sdk.runtime.decision import threshold_of
from unite_sdk.runtime.manifest import Calibration, Manifest, ModelFolder
from unite_sdk.runtime.watching.events import read_events, score_events
from unite_sdk.runtime.watching.false_alarms import FalseAlarms
from unite_sdk.runtime.watching.replay import Replay
from unite_sdk.video.identity import Video

_STEP = 1.3  # a threshold's odds grow by this factor
_HIGHEST = 0.999


@dataclass(frozen=True)
class Setting:
    thresholds: dict[str, float]
    false_alarms: FalseAlarms
    recall: float | None
    """The percentage of the listed events that are found."""


@dataclass(frozen=True)
class Tradeoff:
    settings: list[Setting]
    """From the loosest to the strictest."""
    original: Setting
    """As the model was adapted."""
    stored: Setting
    unreadable: int


def calibrate(
    model: ModelFolder,
    classifier: Classifier,
    negatives: StrPath,
    events: StrPath | None,
    max_false_alarms: float,
    window: float | None,
    fast: bool,
) -> Tradeoff:
    """`classifier` runs `model`, and takes the new thresholds with it."""
    if not 0 <= max_false_alarms < math.inf:
        raise UsageError(f"`--max-false-alarms` is a number an hour, from 0 up, and not {max_false_alarms}.")
    manifest = model.manifest
    videos = find_videos(negatives)
    listed, truth = read_events(events, manifest) if events else ([], [])
    if events and not truth:
        raise UsageError(f"{events} lists none of the model's actions: {', '.join(manifest.actions)}.")
    ordinary = Replay.of(classifier, videos, window, fast, "Watching the negatives")
    recordings = [Video(video.path) for video in listed]
    eventful = Replay.of(classifier, recordings, window, fast, "Watching the events") if events else None

    def tried(thresholds: dict[str, float]) -> Setting:
        trial = manifest.model_copy(update={"thresholds": thresholds})
        recall = (
            score_events(truth, list(eventful.segments(trial)), trial.actions, 0).overall.recall if eventful else None
        )
        return Setting(thresholds, FalseAlarms.of(ordinary, trial), recall)

    original = tried(_original_thresholds(manifest))
    ladder = [original]
    while ladder[-1].false_alarms.alarms and (stricter := _raised(ladder[-1])) != ladder[-1].thresholds:
        ladder.append(tried(stricter))
    stored = next((each for each in ladder if each.false_alarms.per_hour <= max_false_alarms), None)
    if not stored:
        raise UniteError("No threshold gives that rate.")
    manifest.thresholds = stored.thresholds
    manifest.calibration = Calibration(
        max_false_alarms=max_false_alarms, hours=ordinary.hours, original_thresholds=original.thresholds
    )
    model.save()
    return Tradeoff(ladder, original, stored, ordinary.unreadable + (eventful.unreadable if eventful else 0))


def _original_thresholds(manifest: Manifest) -> dict[str, float]:
    if manifest.calibration:
        return manifest.calibration.original_thresholds
    return {name: threshold_of(name, manifest) for name in manifest.actions}


def _raised(setting: Setting) -> dict[str, float]:
    """Only for the classes that raise false alarms."""
    return setting.thresholds | {name: _stepped(setting.thresholds[name], 1) for name in setting.false_alarms.per_class}


def _stepped(threshold: float, steps: int) -> float:
    gain = _STEP**steps
    return min(round(gain * threshold / (1 + (gain - 1) * threshold), 4), _HIGHEST)
