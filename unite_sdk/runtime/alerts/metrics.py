"""What Prometheus and a health check are told of a watcher."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric

from unite_sdk.common.progress import printable
from unite_sdk.runtime.alerts.snapshots import Snapshots
from unite_sdk.runtime.watching.status import Status
from unite_sdk.video.feeds import TIMEOUT_SECONDS

if TYPE_CHECKING:
    from unite_sdk.runtime.alerts.courier import Courier

Subject = TypeVar("Subject")
_Family = type[CounterMetricFamily] | type[GaugeMetricFamily]
_Row = tuple[_Family, str, str, Callable[[Subject], float]]


@dataclass(eq=False)  # the registry hashes it
class Readings:
    statuses: Sequence[Status]
    couriers: Sequence["Courier"]
    snapshots: Snapshots | None
    model: str
    classes: Sequence[str]
    window: float

    def cameras_up(self) -> list[bool]:
        return [self._is_up(status) for status in self.statuses if status.is_live]

    def collect(self) -> Iterator[Metric]:
        yield InfoMetricFamily("unite_model", "The model that events name", {"model": self.model})
        yield from self._of_cameras({printable(status.name): status for status in self.statuses if status.is_live})
        yield from self._of_receivers({courier.receiver.kind: courier for courier in self.couriers})
        if self.snapshots:
            yield CounterMetricFamily("unite_snapshots_dropped", "Files that were not written", self.snapshots.dropped)

    def _of_cameras(self, cameras: dict[str, Status]) -> Iterator[Metric]:
        rows: list[_Row[Status]] = [
            (GaugeMetricFamily, "up", "Whether frames come and the model takes them", self._is_up),
            (GaugeMetricFamily, "last_frame_timestamp_seconds", "When a frame last came, or 0", _last_frame),
            (GaugeMetricFamily, "lag_seconds", "The age of the model's latest frame", lambda status: status.lag),
            (CounterMetricFamily, "dropped_frames", "Sampled frames lost", lambda status: status.dropped),
            (CounterMetricFamily, "outages", "Times that it was not watched", lambda status: status.outages),
            (CounterMetricFamily, "watched_seconds", "Time watched", lambda status: status.watched),
            (CounterMetricFamily, "unwatched_seconds", "Time in past outages", lambda status: status.unwatched),
            (CounterMetricFamily, "suppressed", "Actions that no rule accepted", lambda status: status.suppressed),
        ]
        yield from _families("unite_camera", "camera", cameras, rows)
        events = CounterMetricFamily("unite_camera_events", "Actions reported", labels=["camera", "label"])
        for name, status in cameras.items():
            for label in self.classes:
                events.add_metric([name, printable(label)], status.events[label])
        yield events

    def _of_receivers(self, couriers: dict[str, "Courier"]) -> Iterator[Metric]:
        rows: list[_Row[Courier]] = [
            (GaugeMetricFamily, "receiver_up", "Whether the last try succeeded", lambda courier: courier.is_reachable),
            (GaugeMetricFamily, "waiting", "Alerts on disk", lambda courier: len(courier.backlog)),
            (CounterMetricFamily, "sent", "Alerts acknowledged", lambda courier: courier.sent),
            (CounterMetricFamily, "dropped", "Alerts that will never arrive", lambda courier: courier.dropped),
        ]
        return _families("unite_alerts", "receiver", couriers, rows)

    def _is_up(self, status: Status) -> bool:
        return status.is_watched(TIMEOUT_SECONDS + self.window)


def _families(prefix: str, label: str, subjects: dict[str, Subject], rows: list[_Row[Subject]]) -> Iterator[Metric]:
    for kind, name, meaning, read in rows:
        family = kind(f"{prefix}_{name}", meaning, labels=[label])
        for title, subject in subjects.items():
            family.add_metric([title], read(subject))
        yield family


def _last_frame(status: Status) -> float:
    return 0 if status.last_frame is None else status.last_frame + time.time() - time.monotonic()
