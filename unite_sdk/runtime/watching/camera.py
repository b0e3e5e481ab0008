"""One live source's time line, across its connections: every second is in a segment or in an outage."""

import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from itertools import chain

from unite_sdk.runtime.watching.live import LiveBuffer
from unite_sdk.runtime.watching.reporter import Reporter
from unite_sdk.runtime.watching.segment import Segment
from unite_sdk.runtime.watching.windows import WindowScorer
from unite_sdk.video.streams import Sample

BUFFERED_WINDOWS = 8
END_DELAY_WINDOWS = 2.5
"""An action's end is reported at most so long after it, by the samples' times."""
_CLOCK_STEP_SECONDS = 0.05


class Camera:
    def __init__(self, scorer: WindowScorer, reporter: Reporter, stop: threading.Event) -> None:
        self._scorer = scorer
        self._reporter = reporter
        self._status = reporter.status
        self._stop = stop
        self._origin = time.monotonic()
        self._wall_offset = time.time() - self._origin
        self._covered: float | None = None
        """The time up to which the records reach."""
        self._outage: Segment | None = None
        self.buffer: LiveBuffer | None = None
        """Set while a connection has segments still to give."""

    def watch(self, first: Sample, rest: Iterator[Sample]) -> str:
        """One connection. Returns why it ended."""
        status = self._status
        if self._covered is None:
            self._origin = min(self._origin, first.time)  # a server may begin with what it has stored
        status.is_connected = True
        dropped = status.dropped
        capacity = BUFFERED_WINDOWS * self._scorer.plan.frames
        buffer = self.buffer = LiveBuffer(self._received(chain([first], rest)), capacity, self._stop)
        try:
            for run in buffer:
                status.dropped = dropped + buffer.dropped
                for segment in self._scorer.segments(status.name, self._taken(run), is_live=True):
                    self._report(segment)
        finally:
            status.is_connected = False
            self._reporter.disconnect()
            self.buffer = None
        return buffer.reason

    def lose(self, reason: str) -> None:
        """The outage dates from the last frame, not from when it was noticed."""
        if not self._outage:
            self._covered = self._covered or 0.0
            self._outage = self._begin_outage(reason)
            self._report(self._outage)

    def _received(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        """In the buffer's thread. What a server sends again after a reconnection is passed over."""
        watched = -1 if self._covered is None else self._covered
        for sample in samples:
            self._status.last_frame = time.monotonic()
            if sample.reel:
                self._reporter.keep(sample.reel, self._origin)
            if (moment := sample.time - self._origin) > watched:
                yield sample._replace(time=moment, reel=None)

    def _taken(self, run: Iterator[Sample]) -> Iterator[Sample]:
        """As the model takes them, which it does once it has reported all that the earlier ones showed."""
        status = self._status
        for sample in run:
            if sample.gap and not self._outage and self._covered is not None:
                self._outage = self._begin_outage(sample.gap.reason)
            if self._outage:
                status.unwatched += sample.time - self._outage.start
                self._report(replace(self._outage, end=round(sample.time, 3)))
                self._outage = None
            elif self._covered is not None:
                status.watched += sample.time - self._covered
            self._covered = sample.time
            status.last_look = time.monotonic()
            status.lag = max(status.last_look - self._origin - sample.time, 0)
            yield sample
            self._reporter.release(sample.time - END_DELAY_WINDOWS * self._scorer.seconds)

    def _begin_outage(self, reason: str) -> Segment:
        self._status.outages += 1
        return Segment(self._status.name, round(self._covered or 0, 3), None, None, 0.0, "outage", error=reason)

    def _report(self, segment: Segment) -> None:
        # The system's clock may be set while we run, as it is after a device with no battery boots.
        offset = time.time() - time.monotonic()
        if abs(offset - self._wall_offset) > _CLOCK_STEP_SECONDS:
            self._wall_offset = offset
        moment = datetime.fromtimestamp(self._wall_offset + self._origin + segment.start).astimezone()
        stamp = moment.isoformat(timespec="milliseconds")
        self._reporter.report(replace(segment, time=stamp, dropped=self._status.dropped))
