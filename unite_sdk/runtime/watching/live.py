"""Keep reading a live source however slow the model is, in bounded memory."""

import threading
from collections import deque
from collections.abc import Iterator

from unite_sdk.errors import VideoError
from unite_sdk.video.live import Gap
from unite_sdk.video.streams import Sample

BEHIND = "frames were dropped, because the model was behind"


class LiveBuffer:
    """Iterating gives unbroken runs of samples, each but the first starting with a `gap`.

    When `capacity` are waiting, the older half is dropped.
    """

    def __init__(self, samples: Iterator[Sample], capacity: int, stop: threading.Event) -> None:
        self.dropped = 0
        self.reason = "the stream ended"
        self._waiting: deque[Sample] = deque()
        self._changed = threading.Condition()
        self._is_open = True
        threading.Thread(target=self._fill, args=(samples, capacity, stop), daemon=True).start()

    def __iter__(self) -> Iterator[Iterator[Sample]]:
        while first := self._take(crosses_gap=True):
            yield self._run(first)

    def close(self) -> None:
        """Take no more samples. Those that are waiting are still given."""
        with self._changed:
            self._is_open = False
            self._changed.notify()

    def _run(self, first: Sample) -> Iterator[Sample]:
        yield first
        while sample := self._take(crosses_gap=False):
            yield sample

    def _take(self, crosses_gap: bool) -> Sample | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or not self._is_open)
            if self._waiting and (crosses_gap or not self._waiting[0].gap):
                return self._waiting.popleft()
            return None

    def _fill(self, samples: Iterator[Sample], capacity: int, stop: threading.Event) -> None:
        try:
            for sample in samples:
                with self._changed:
                    if stop.is_set() or not self._is_open:
                        break
                    if len(self._waiting) >= capacity:
                        self._drop(capacity // 2)
                    self.dropped += sample.gap.dropped if sample.gap else 0
                    self._waiting.append(sample)
                    self._changed.notify()
        except VideoError as error:
            self.reason = error.reason
        finally:
            self.close()

    def _drop(self, count: int) -> None:
        for _ in range(count):
            self._waiting.popleft()
        self._waiting[0] = self._waiting[0]._replace(gap=Gap(BEHIND, count))
        self.dropped += count
