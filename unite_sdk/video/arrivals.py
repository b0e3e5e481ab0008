"""Tell when a live stream's frames were captured, from their stamps and from when they arrive.

Stamps give the spacing, which a network spoils. Arrival gives the time of day, and shows what stamps hide: a freeze
that the camera did not count, and a clock that restarts or drifts. The least late packet of a burst anchors the rest.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

from unite_sdk.video.clock import JUMP_SECONDS

Item = TypeVar("Item")

TOLERANCE_SECONDS = 0.2
_SETTLE_SECONDS = 0.5  # with no fresher packet for so long, a stream is not going to catch up
_LONGEST_HOLD_SECONDS = 5
_FIRST_HOLD_SECONDS = 1.5
_REORDER_SECONDS = 0.5
# In seconds per second. A fresher packet proves the anchor wrong, while a later one is seldom more than jitter.
_SLEW_BACK = 0.1
_SLEW_ON = 0.002


class Arrival(NamedTuple):
    at: float
    """On `time.monotonic`'s clock, which all processes share."""
    stamp: float | None


class _Held(NamedTuple):
    at: float
    position: float
    """The stamp, on a scale with no restarts."""

    @property
    def lateness(self) -> float:
        return self.at - self.position


class LiveClock(Generic[Item]):
    """Packets that come on time pass at once. Late ones wait until it is clear whether the stream catches up."""

    def __init__(self, tolerance: float = TOLERANCE_SECONDS) -> None:
        self._tolerance = tolerance
        self._anchor: float | None = None
        """The lateness of a packet that is on time."""
        self._previous: Arrival | None = None
        self._position = 0.0
        self._held: deque[tuple[_Held, Item]] = deque()

    def times(self, arrivals: Iterable[tuple[Arrival, Item]]) -> Iterator[tuple[float, Item]]:
        for arrival, item in arrivals:
            step = self._step_to(arrival)
            self._previous = arrival
            self._position += step
            self._held.append((_Held(arrival.at, self._position), item))
            yield from self._release(max(step, 0), is_last=False)
        yield from self._release(0, is_last=True)

    def _step_to(self, arrival: Arrival) -> float:
        """By the stamps where they can be believed, and otherwise by the wait."""
        if self._previous is None:
            return 0
        wait = arrival.at - self._previous.at
        if arrival.stamp is None or self._previous.stamp is None:
            return wait
        step = arrival.stamp - self._previous.stamp
        if step == 0 or step < -_REORDER_SECONDS:
            return wait
        if self._anchor is None:
            return wait if step > wait + JUMP_SECONDS else step
        is_from_the_future = arrival.at - (self._position + step) < self._anchor - self._tolerance
        return wait if is_from_the_future and step > wait + _REORDER_SECONDS else step

    def _release(self, step: float, is_last: bool) -> Iterator[tuple[float, Item]]:
        while self._held:
            freshest = min((held for held, _ in self._held), key=lambda held: held.lateness)
            if self._anchor is not None and freshest.lateness <= self._anchor + self._tolerance:
                self._anchor += min(max(freshest.lateness - self._anchor, -_SLEW_BACK * step), _SLEW_ON * step)
            elif is_last or self._has_settled(freshest):
                self._anchor = freshest.lateness
            else:
                return
            held = None
            while held is not freshest:
                held, item = self._held.popleft()
                yield held.position + self._anchor, item

    def _has_settled(self, freshest: _Held) -> bool:
        first = self._held[0][0]
        now = self._held[-1][0].at
        if self._anchor is None:
            return now - freshest.at > _SETTLE_SECONDS or now - first.at > _FIRST_HOLD_SECONDS
        burst = first.lateness - freshest.lateness  # one late burst says little, so wait for two more
        return now - freshest.at > max(_SETTLE_SECONDS, 2 * burst) or now - first.at > _LONGEST_HOLD_SECONDS
