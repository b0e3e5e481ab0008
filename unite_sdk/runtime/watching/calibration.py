"""Choose the thresholds that give a rate of false alarms, and show what that costs in recall."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from unite_sdk.common.files import StrPath
from unite_sdk.common.progress import duration, say
from unite_sdk.datasets.discovery import find_videos
from unite_sdk.errors import UniteError, UsageError
from unite_sdk.runtime.classifier import Classifier
from unite_sdk.runtime.decision import threshold_of
from unite_sdk.runtime.manifest import Calibration, Manifest, ModelFolder
from unite_sdk.runtime.watching.events import Event, read_events, score_events
from unite_sdk.runtime.watching.false_alarms import FalseAlarms
from unite_sdk.runtime.watching.replay import Replay
from unite_sdk.runtime.watching.reporter import model_name
from unite_sdk.video.identity import Video

Thresholds = dict[str, float]

_STEP = 1.4  # a threshold's odds grow by this factor
_LOOSER_STEPS = 4
_HIGHEST = 0.9999
_LONG_ALARM_SECONDS = 60


@dataclass(frozen=True)
class Setting:
    thresholds: Thresholds
    false_alarms: FalseAlarms
    recall: float | None
    """The percentage of the listed events that are found."""

    def meets(self, per_hour: float) -> bool:
        """Or one alarm that never ends would pass for a low rate."""
        alarms = self.false_alarms
        return max(alarms.per_hour, alarms.labelled / 100 * 3600 / _LONG_ALARM_SECONDS) <= per_hour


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
    if not os.access(model.path, os.W_OK):
        raise UniteError(f"{model.path} cannot be written to. Calibrate a copy of it.")
    manifest = model.manifest
    videos = find_videos(negatives)
    listed, truth = read_events(events, manifest) if events else ([], [])
    if events and not truth:
        raise UsageError(f"{events} lists none of the model's actions: {', '.join(manifest.actions)}.")
    _require_apart(videos, truth)
    ordinary = Replay.of(classifier, videos, window, fast, "negatives")
    eventful = Replay.of(classifier, [Video(each.path) for each in listed], window, fast, "events") if events else None

    def tried(thresholds: Thresholds) -> Setting:
        trial = manifest.model_copy(update={"thresholds": thresholds})
        found = eventful and score_events(truth, list(eventful.segments(trial)), trial.actions, 0).overall
        return Setting(thresholds, FalseAlarms.of(ordinary, trial), found.recall if found else None)

    original = tried(_original_thresholds(manifest))
    looser = [tried(_stepped(original.thresholds, manifest.actions, -steps)) for steps in range(1, _LOOSER_STEPS + 1)]
    stricter = _tightened(original, tried)
    stored = _chosen(looser, original, stricter, max_false_alarms)
    record = Calibration(
        max_false_alarms=max_false_alarms, hours=ordinary.hours, original_thresholds=original.thresholds
    )
    _store(model, stored.thresholds, record)
    unreadable = ordinary.unreadable + (eventful.unreadable if eventful else 0)
    return Tradeoff([*reversed(looser), original, *stricter], original, stored, unreadable)


def _require_apart(negatives: Sequence[Video], truth: Sequence[Event]) -> None:
    parts: dict[str, list[Video]] = {}
    for video in negatives:
        parts.setdefault(os.path.realpath(video.path), []).append(video)
    for event in truth:
        for video in parts.get(os.path.realpath(event.source), []):
            if (video.start or 0) < event.end and event.start < (video.end or math.inf):
                raise UsageError(
                    f"{video} is among the negatives, but has a listed {event.label} at {event.start:g} s. "
                    "Leave it out of the negatives, or list its other parts there with `path,start,end`."
                )


def _original_thresholds(manifest: Manifest) -> Thresholds:
    if manifest.calibration:
        return manifest.calibration.original_thresholds
    return {name: threshold_of(name, manifest) for name in manifest.actions}


def _tightened(setting: Setting, tried: Callable[[Thresholds], Setting]) -> list[Setting]:
    """Step by step, and only for the classes that still raise false alarms."""
    settings = []
    while (raised := _stepped(setting.thresholds, setting.false_alarms.per_class, 1)) != setting.thresholds:
        setting = tried(raised)
        settings.append(setting)
    return settings


def _stepped(thresholds: Thresholds, names: Iterable[str], steps: int) -> Thresholds:
    gain = _STEP**steps
    moved = {name: gain * thresholds[name] / (1 + (gain - 1) * thresholds[name]) for name in names}
    return thresholds | {name: min(round(threshold, 6), _HIGHEST) for name, threshold in moved.items()}


def _chosen(looser: Sequence[Setting], original: Setting, stricter: Sequence[Setting], per_hour: float) -> Setting:
    """The first to meet the rate. Thresholds come down only if the negatives are long enough to vouch for it."""
    seen = original.false_alarms
    chosen = next((setting for setting in [original, *stricter] if setting.meets(per_hour)), None)
    if not chosen:
        least = [original, *stricter][-1].false_alarms
        raise UniteError(
            f"No threshold gives that rate, so the model is unchanged. The strictest still gives {least} "
            "See with `unite watch` whether those are real. If not, teach the model with `unite adapt --negatives`."
        )
    if per_hour < seen.resolution:
        say(
            f"{duration(3600 * seen.hours)} of negatives cannot vouch for fewer than {seen.resolution:,.1f} false "
            "alarms an hour, so the real rate may be above the one asked. Calibrate again on more footage."
        )
    elif chosen is original:
        return [original, *takewhile(lambda setting: setting.meets(per_hour), looser)][-1]
    return chosen


def _store(model: ModelFolder, thresholds: Thresholds, record: Calibration) -> None:
    now = ModelFolder.open(model.path)  # an export may have added to it meanwhile
    if model_name(now.manifest) != model_name(model.manifest):
        raise UniteError(f"{model.path} was replaced by another model meanwhile. Calibrate again.")
    for manifest in (now.manifest, model.manifest):
        manifest.thresholds = thresholds
        manifest.calibration = record
    now.save()
