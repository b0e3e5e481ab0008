"""Messages and progress, on stderr: bars in a terminal, plain lines anywhere else."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

Item = TypeVar("Item")

_LINE_SECONDS = 30
# Markup is off because messages quote file and class names.
_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    _console.print(printable(message))


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that a file name cannot drive the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def track(items: Iterable[Item], title: str, total: int, done: int = 0) -> Iterator[Item]:
    """Yield `items`, which take the count from `done` to `total`, and show the time remaining."""
    started = time.monotonic()
    if _console.is_terminal:
        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
        with Progress(*columns, TimeRemainingColumn(), console=_console, transient=True) as bar:
            yield from bar.track(items, total, completed=done, description=title)
    else:
        shown = started
        for count, item in enumerate(items, start=1):
            yield item
            if (now := time.monotonic()) - shown > _LINE_SECONDS:
                shown, left = now, (now - started) / count * (total - done - count)
                say(f"{title}: {done + count}/{total}, {duration(left)} left")
    say(f"{title}: {total}/{total} in {duration(time.monotonic() - started)}")
