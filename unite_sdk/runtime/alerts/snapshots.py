"""`--snapshots`: a folder of each event's picture and clip, within a size limit."""

import re
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from unite_sdk.common.files import PARTIAL_SUFFIX
from unite_sdk.common.progress import say
from unite_sdk.errors import UsageError, VideoError
from unite_sdk.runtime.watching.segment import Segment
from unite_sdk.video.identity import Video
from unite_sdk.video.reels import Reel
from unite_sdk.video.streams import Source
from unite_sdk.video.workers import isolated

_MOST_WAITING = 64
_LONGEST_WORD = 50  # characters, which fit a file's name in any alphabet
_OURS = re.compile(rf"[\w-]+_[0-9a-f]{{16}}\.(?:jpg|mp4)(?:\.[0-9a-f]{{8}}{re.escape(PARTIAL_SUFFIX)})?")


class Snapshots:
    """One thread writes them all. Only files that it has named count towards the limit, and are ever deleted."""

    def __init__(self, folder: Path, megabytes: float) -> None:
        if not megabytes > 0:
            raise UsageError("`--snapshots-mb` must be more than 0.")
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()  # so that a folder we cannot write fails now
        self.dropped = 0
        self._folder = folder.absolute()
        self._limit = megabytes * 1e6
        self._writer = ThreadPoolExecutor(1)
        self._room = threading.Semaphore(_MOST_WAITING)
        self._complaints: set[str] = set()

    def paths(self, action: Segment) -> tuple[Path, Path]:
        """Of its picture and its clip."""
        when = f"{datetime.fromisoformat(action.time):%Y-%m-%d_%H-%M-%S}" if action.time else f"{action.start:06.0f}s"
        stem = self._folder / _word(action.source) / f"{when}_{_word(str(action.label))}_{action.id}"
        return stem.with_suffix(".jpg"), stem.with_suffix(".mp4")

    def save(self, write: Callable[..., None], path: Path, origin: Reel | Source, *details: object) -> None:
        """A recording waits for a slow disk, and a live source does not."""
        if not self._room.acquire(blocking=isinstance(origin, Source)):
            return self._drop("they cannot be written as fast as events come")
        with suppress(RuntimeError):  # closed
            self._writer.submit(self._write, write, path, origin, *details)
        return None

    def close(self) -> None:
        self._writer.shutdown()
        if self.dropped:
            say(f"Snapshots that were not written: {self.dropped}.")

    def _write(self, write: Callable[..., None], path: Path, *details: object) -> None:
        try:
            isolated(write, Video(path), *details)
            if path.stat().st_size > self._limit:
                path.unlink()
                self._drop("one alone is over `--snapshots-mb`")
            self._trim()
        except Exception as error:
            self._drop(error.reason if isinstance(error, VideoError) else str(error))
        finally:
            self._room.release()

    def _trim(self) -> None:
        """The oldest go first."""
        files = []
        for path in self._folder.glob("*/*"):
            if _OURS.fullmatch(path.name):
                with suppress(FileNotFoundError):
                    status = path.stat()
                    files.append((status.st_mtime_ns, status.st_size, path))
        total = sum(size for _, size, _ in files)
        for _, size, path in sorted(files):
            if total <= self._limit:
                break
            path.unlink(missing_ok=True)
            total -= size

    def _drop(self, reason: str) -> None:
        self.dropped += 1
        if reason not in self._complaints:
            self._complaints.add(reason)
            say(f"Dropping snapshots: {reason}.")


def _word(text: str) -> str:
    """What is safe in a file's name on every system. A long path is told apart by its end."""
    return re.sub(r"\W+", "-", text).strip("-")[-_LONGEST_WORD:].lstrip("-") or "unnamed"
