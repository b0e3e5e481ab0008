"""Keep reading a live source however slow the model is, in bounded memory."""

import threading
from collections import deque
from collections.abc import Iterator

from unite_sdk.errors import VideoError
from unite_sdk.video.streams import Sample


class LiveBuffer:
    """Iterating gives unbroken runs of samples. When `capacity` are waiting, the older half is dropped."""

    def __init__(self, samples: Iterator[Sample], capacity: int, stop: threading.Event) -> None:
        self.dropped = 0
        self.reason = "the stream ended"
        self._waiting: deque[Sample | None] = deque()  # None is a break
        self._changed, self._is_open = threading.Condition(), True
        threading.Thread(target=self._fill, args=(samples, capacity, stop), daemon=True).start()

    def __iter__(self) -> Iterator[Iterator[Sample]]:
        while self._is_open or self._waiting:
            yield iter(self._take, None)

    def close(self) -> None:
        """Take no more samples. Those that are waiting are still given."""
        with self._changed:
            self._is_open = False
            self._changed.notify()

    def _take(self) -> Sample | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or not self._is_open)
            return self._waiting.popleft() if self._waiting else None

    def _fill(self, samples: Iterator[Sample], capacity: int, stop: threading.Event) -> None:
        try:
            for sample in samples:
                with self._changed:
                    if stop.is_set() or not self._is_open:
                        break
                    if len(self._waiting) >= capacity:
                        self.dropped += sum(self._waiting.popleft() is not None for _ in range(capacity // 2))
                        self._waiting.appendleft(None)
                    self._waiting.append(sample)
                    self._changed.notify()
        except VideoError as error:
            self.reason = error.reason
        finally:
            self.close()
