"""Count what `watch` reports on footage in which none of the actions happens."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from unite_sdk.common.progress import duration
from unite_sdk.runtime.classifier import Classifier
from unite_sdk.runtime.manifest import Manifest
from unite_sdk.runtime.watching.events import Event, covered
from unite_sdk.runtime.watching.replay import Replay
from unite_sdk.video.identity import Video

_NONE_SEEN = 3  # seeing none rules out an expected count above this, 19 times in 20


@dataclass(frozen=True)
class FalseAlarms:
    videos: int
    unreadable: int
    hours: float
    alarms: int
    per_hour: float
    labelled: float
    """The percentage of the time that was given an action."""
    per_class: dict[str, int]

    @classmethod
    def of(cls, negatives: Replay, manifest: Manifest) -> "FalseAlarms":
        alarms = defaultdict[str, list[Event]](list)
        for segment in negatives.segments(manifest):
            if segment.label:
                alarms[segment.source].append(Event(segment.source, segment.start, segment.end or 0, segment.label))
        counts = Counter(alarm.label for each in alarms.values() for alarm in each)
        hours = negatives.hours
        return cls(
            videos=len(negatives.recordings),
            unreadable=negatives.unreadable,
            hours=hours,
            alarms=counts.total(),
            per_hour=counts.total() / hours,
            labelled=100 * sum(map(covered, alarms.values())) / (3600 * hours),
            per_class=dict(counts.most_common()),
        )

    @property
    def resolution(self) -> float:
        """The lowest rate an hour that this much footage can vouch for."""
        return _NONE_SEEN / self.hours

    def __str__(self) -> str:
        length = duration(3600 * self.hours)
        unreadable = f" {self.unreadable} more videos could not be read." if self.unreadable else ""
        if not self.alarms:
            return f"No false alarm in {length}, so there are likely under {self.resolution:,.1f} an hour.{unreadable}"
        classes = ", ".join(f"{count} {name}" for name, count in self.per_class.items())
        return (
            f"{self.per_hour:,.1f} false alarms an hour: {classes} in {length}, "
            f"over {self.labelled:.1f}% of that time.{unreadable}"
        )


def count_false_alarms(
    classifier: Classifier, videos: Sequence[Video], window: float | None = None, fast: bool = False
) -> FalseAlarms:
    return FalseAlarms.of(Replay.of(classifier, videos, window, fast, "negatives"), classifier.manifest)
