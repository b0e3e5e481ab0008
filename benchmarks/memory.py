"""Peak memory of a process and its helpers, by sampling."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil


def resident_mb(process_id: int | None = None) -> float:
    process, total = psutil.Process(process_id), 0
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):
            total += each.memory_info().rss
    return total / 1e6


@contextmanager
def peak_mb(process_id: int | None = None) -> Iterator[list[float]]:
    """The list's one item is the peak so far."""
    peak, done = [resident_mb(process_id)], threading.Event()

    def sample() -> None:
        while not done.wait(0.25):
            with suppress(psutil.Error):
                peak[0] = max(peak[0], resident_mb(process_id))

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield peak
    finally:
        done.set()
