"""What `watch` says on stderr: how far its files are, and at the end what it found."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

from unite_sdk.common.progress import duration, say
from unite_sdk.runtime.watching.status import Status

_LINE_SECONDS = 10
_BAR_SECONDS = 0.2


@contextmanager
def showing_progress(statuses: Sequence[Status]) -> Iterator[None]:
    """A bar in a terminal, and plain lines anywhere else. A thread draws them, since a quiet file gives no segment."""
    console = Console(stderr=True, soft_wrap=True)
    bar = Progress(
        "Watching",
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stdout=sys.stdout.isatty(),  # results that go to a file must stay there
    )
    task = bar.add_task("", total=1)
    started = time.monotonic()
    done = threading.Event()

    def draw() -> None:
        while not done.wait(_LINE_SECONDS if bar.disable else _BAR_SECONDS):
            share = sum(status.progress for status in statuses) / len(statuses)
            bar.update(task, completed=share)
            if bar.disable and 0 < share < 1:
                say(f"Watching: {share:.0%}, {duration((time.monotonic() - started) * (1 - share) / share)} left")

    threading.Thread(target=draw, daemon=True).start()
    try:
        with bar:
            yield
    finally:
        done.set()


def summary(statuses: Sequence[Status]) -> str:
    read = [status for status in statuses if not status.has_failed]
    seconds = sum(status.watched for status in read)
    events = sum((status.events for status in read), Counter[str]())
    kind = "source" if any(status.is_live for status in statuses) else "file"
    found = _counted(events.total(), "event")
    if events and seconds:
        by_class = ", ".join(f"{label} {count}" for label, count in events.most_common())
        found += f" ({by_class}), or {3600 * events.total() / seconds:.1f} an hour"
    sentences = [f"Watched {duration(seconds)} of {_counted(len(read), kind)}: {found}."]
    if suppressed := sum(status.suppressed for status in read):
        sentences.append(f"The rules passed over {_counted(suppressed, 'action')}.")
    if outages := sum(status.outages for status in read):
        dropped = sum(status.dropped for status in read)
        sentences.append(f"{_counted(outages, 'outage')}, with {_counted(dropped, 'frame')} dropped.")
    if failed := len(statuses) - len(read):
        sentences.append(f"{_counted(failed, kind)} could not be read.")
    return " ".join(sentences)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
