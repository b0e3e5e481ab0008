"""Messages and progress, on stderr: bars in a terminal, plain lines anywhere else."""

import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

Item = TypeVar("Item")

_LINE_SECONDS = 30


class _Console(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True  # Rich would exit, and lose the results


@dataclass
class _Now:
    said: float = field(default_factory=time.monotonic)
    place: str = ""
    """Which step of how many, to put before a title."""
    counts: list["_Count"] = field(default_factory=list)
    """Those under way, with the innermost last."""


_now = _Now()
# Markup is off because messages quote file and class names.
_console = _Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    _now.said = time.monotonic()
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


@dataclass(eq=False)
class _Count:
    title: str
    total: int
    first: int
    done: int
    started: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        seconds, gained = time.monotonic() - self.started, self.done - self.first
        left = self.total - self.done
        pace = f"{duration(seconds / gained * left)} left" if gained and left else f"{duration(seconds)} so far"
        return f"{self.title}: {self.done}/{self.total}, {pace}"


def track(items: Iterable[Item], title: str, total: int, done: int = 0, each: int = 1) -> Iterator[Item]:
    """Yield `items`, which take the count from `done` to `total` by `each`, and show the time remaining."""
    count = _Count(_now.place + title, total, done, done)
    columns = SpinnerColumn(), TextColumn("{task.fields[count]}", markup=False), BarColumn()
    _now.counts.append(count)
    try:
        with Progress(*columns, console=_console, transient=True, disable=not _console.is_interactive) as bar:
            task = bar.add_task(title, total=total, completed=done, count=count)
            for item in items:
                yield item
                count.done = min(count.done + each, total)
                bar.update(task, completed=count.done)
                if bar.disable and count.done < total and _is_line_due(count.started):
                    say(str(count))
    finally:
        _now.counts.remove(count)
    say(f"{title}: {total}/{total} in {duration(time.monotonic() - count.started)}")


class Steps:
    """A long job. While it is open, a thread breaks any silence, such as that of a download or a compiler.

    `titles` has the job's steps in order, by name. Until the first one begins, the job goes by `title`.
    """

    def __init__(self, title: str, titles: Mapping[str, str] | None = None) -> None:
        self._title, self._titles = title, dict(titles or {})
        self._started = time.monotonic()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._break_silences, daemon=True)

    def __enter__(self) -> "Steps":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._thread.join()
        _now.place = ""

    def begin(self, name: str) -> None:
        place = f"Step {list(self._titles).index(name) + 1} of {len(self._titles)}"
        _now.place = f"{place}, "
        self._title, self._started = _now.place + self._titles[name], time.monotonic()
        say(f"{place}: {self._titles[name]}")

    def _break_silences(self) -> None:
        while not self._closed.wait(_LINE_SECONDS / 10):
            counts = _now.counts[-1:]
            has_bar = counts and _console.is_interactive
            if _is_line_due(self._started) and not has_bar:
                seconds = time.monotonic() - self._started
                say(str(counts[0]) if counts else f"{self._title}: still working, {duration(seconds)} so far")


def _is_line_due(started: float) -> bool:
    return time.monotonic() - max(_now.said, started) > _LINE_SECONDS
