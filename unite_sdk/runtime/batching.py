"""Run the views of many threads through one back end, in shared batches."""

import threading
import time
from collections import deque
from concurrent.futures import CancelledError, Future

import numpy as np

from unite_sdk.runtime.backends import Backend, Probabilities
from unite_sdk.video.pixels import Pixels

_Part = tuple[Pixels, Future[Probabilities]]


class Batcher:
    """Never waits for a batch to fill: whichever caller finds the back end free runs all that is queued."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.batches, self.views, self.seconds = 0, 0, 0.0
        self._queue: deque[_Part] = deque()
        self._free_slots = backend.concurrency
        self._changed = threading.Condition()

    def __call__(self, views: Pixels, abandoned: threading.Event | None = None) -> Probabilities:
        size = self.backend.batch
        answers: list[Future[Probabilities]] = [Future() for _ in range(0, len(views), size)]
        with self._changed:
            self._queue.extend((views[size * number :][:size], answer) for number, answer in enumerate(answers))
        while batch := self._next_batch(answers, abandoned):
            self._run(batch)
        return np.concatenate([answer.result() for answer in answers])

    def wait_until_idle(self, seconds: float = 30) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._free_slots == self.backend.concurrency, seconds)

    def _next_batch(self, mine: list[Future[Probabilities]], abandoned: threading.Event | None) -> list[_Part]:
        """Empty once the caller has its answers."""
        with self._changed:
            while not all(answer.done() for answer in mine):
                if abandoned and abandoned.is_set():
                    self._queue = deque(part for part in self._queue if part[1] not in mine)
                    raise CancelledError
                if self._queue and self._free_slots:
                    batch, room = [], self.backend.batch
                    while self._queue and len(self._queue[0][0]) <= room:
                        batch.append(self._queue.popleft())
                        room -= len(batch[-1][0])
                    self._free_slots -= 1
                    self.batches, self.views = self.batches + 1, self.views + self.backend.batch - room
                    return batch
                self._changed.wait()
        return []

    def _run(self, batch: list[_Part]) -> None:
        started = time.perf_counter()
        try:
            scores = self.backend(batch[0][0] if len(batch) == 1 else np.concatenate([views for views, _ in batch]))
            for views, answer in batch:
                answer.set_result(scores[: len(views)])
                scores = scores[len(views) :]
        except BaseException as error:
            for _, answer in batch:
                answer.set_exception(error)
        finally:
            with self._changed:
                self._free_slots += 1
                self.seconds += time.perf_counter() - started
                self._changed.notify_all()
