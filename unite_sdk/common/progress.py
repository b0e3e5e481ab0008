"""Messages and progress, on stderr: bars in a terminal, plain lines anywhere else."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

Item = TypeVar("Item")

_LINE_SECONDS = 30


class _Console(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True  # Rich would exit, and lose the results


# Markup is off because messages quote file and class names.
_console = _Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    with suppress(OSError):  # the terminal may have been closed
        _console.print(printable(message))


@contextmanager
def silenced() -> Iterator[None]:
    was_quiet = _console.quiet
    _console.quiet = True
    try:
        yield
    finally:
        _console.quiet = was_quiet


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that a file name cannot drive the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def track(items: Iterable[Item], title: str, total: int, done: int = 0, each: int = 1) -> Iterator[Item]:
    """Yield `items`, which take the count from `done` to `total` by `each`, and show the time remaining."""
    started = shown = time.monotonic()
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=_console, transient=True, disable=not _console.is_terminal) as bar:
        task, count = bar.add_task(title, total=total, completed=done), done
        for item in items:
            yield item
            count, now = min(count + each, total), time.monotonic()
            bar.update(task, completed=count)
            if bar.disable and count < total and now - shown > _LINE_SECONDS:
                say(f"{title}: {count}/{total}, {duration((now - started) / (count - done) * (total - count))} left")
                shown = now
    say(f"{title}: {total}/{total} in {duration(time.monotonic() - started)}")
