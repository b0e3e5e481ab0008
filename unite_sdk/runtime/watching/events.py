"""Score what `watch` reports against a list of true events."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from unite_sdk.common.files import StrPath
from unite_sdk.common.progress import track
from unite_sdk.datasets.classes import class_indices
from unite_sdk.datasets.discovery import find_labelled
from unite_sdk.datasets.lengths import require_inside
from unite_sdk.runtime.manifest import Manifest
from unite_sdk.runtime.watching.segment import Segment
from unite_sdk.video.identity import Video


class Event(NamedTuple):
    source: str
    start: float
    end: float
    label: str


@dataclass(frozen=True)
class EventScore:
    events: int
    recall: float | None
    """The percentage of events that a segment with the right label overlaps."""
    delay: float | None
    """Median seconds from a found event's start until it could be reported, without the model's own time."""
    false_alarms_per_hour: float
    """Segments that overlap no event with their label."""


@dataclass(frozen=True)
class EventEvaluation:
    recordings: int
    unreadable: int
    hours: float
    idle_labelled: float
    """The percentage of the time outside all events that was given an action."""
    overall: EventScore
    per_class: dict[str, EventScore]


def read_events(place: StrPath, manifest: Manifest) -> tuple[list[Video], list[Event]]:
    """What is listed, and the actions among it. A video with no times is one event."""
    videos, names = find_labelled(place)
    labels = [manifest.classes[index] for index in class_indices(names, manifest.classes, manifest.class_aliases)]
    require_inside(videos, place)
    events = [
        Event(str(video.path), video.start or 0, video.end or math.inf, label)
        for video, label in zip(videos, labels, strict=True)
        if label in manifest.actions
    ]
    return videos, events


def collect(segments: Iterable[Segment], truth: Sequence[Event]) -> list[Segment]:
    """All of the segments, with progress shown as the events that they have passed."""
    collected, ahead = [], defaultdict[str, list[float]](list)
    for event in sorted(truth, reverse=True):
        ahead[event.source].append(event.start)

    def passed() -> Iterator[float]:
        for segment in segments:
            collected.append(segment)
            starts = ahead[segment.source]
            while starts and (segment.end is None or starts[-1] < segment.end):
                yield starts.pop()

    list(track(passed(), "Watching for the events", len(truth)))
    return collected


def score_events(
    truth: Iterable[Event], segments: Sequence[Segment], classes: Sequence[str], unreadable: int
) -> EventEvaluation:
    """Events of recordings that have no segments are left out."""
    actions, events = defaultdict[str, list[Event]](list), defaultdict[str, list[Event]](list)
    lengths: dict[str, float] = {}
    reported = {}
    for segment in segments:
        lengths[segment.source] = max(segment.end or 0, lengths.get(segment.source, 0))
        if segment.label:
            action = Event(segment.source, segment.start, segment.end or 0, segment.label)
            actions[segment.source].append(action)
            reported[action] = segment.reported or 0
    for event in truth:
        if event.source in lengths:
            events[event.source].append(event._replace(end=min(event.end, lengths[event.source])))

    hours = sum(lengths.values()) / 3600
    delays = [
        (
            event.label,
            min((max(reported[hit] - event.start, 0) for hit in _matches(event, actions[source])), default=None),
        )
        for source in lengths
        for event in events[source]
    ]
    alarms = [action.label for action in reported if not _matches(action, events[action.source])]

    def score(names: Sequence[str]) -> EventScore:
        mine = [delay for label, delay in delays if label in names]
        found, false = [delay for delay in mine if delay is not None], sum(label in names for label in alarms)
        return EventScore(
            len(mine), 100 * len(found) / len(mine) if mine else None, median(found) if found else None, false / hours
        )

    busy = sum(covered(events[source]) for source in lengths)
    either = sum(covered(events[source] + actions[source]) for source in lengths)
    idle_labelled = 100 * (either - busy) / max(3600 * hours - busy, 1e-9)
    return EventEvaluation(
        len(lengths), unreadable, hours, idle_labelled, score(classes), {name: score([name]) for name in classes}
    )


def _matches(span: Event, others: list[Event]) -> list[Event]:
    return [
        other for other in others if other.label == span.label and other.start < span.end and span.start < other.end
    ]


def covered(spans: list[Event]) -> float:
    total = reached = 0.0
    for span in sorted(spans):
        total, reached = total + max(span.end - max(span.start, reached), 0), max(reached, span.end)
    return total
