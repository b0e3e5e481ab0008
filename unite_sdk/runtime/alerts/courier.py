"""Deliver alerts to one receiver: in order, at least once, and never in the watcher's time."""

import hashlib
import os
import sqlite3
import threading
from pathlib import Path

from filelock import FileLock
from platformdirs import user_state_path

from unite_sdk.common.progress import say
from unite_sdk.errors import UniteError
from unite_sdk.runtime.alerts.backlog import Backlog
from unite_sdk.runtime.alerts.receivers import Receiver, Refused, Unreachable

_RETRY_SECONDS = 0.05, 5.0


def state_folder() -> Path:
    return Path(os.environ.get("UNITE_STATE") or user_state_path("unite-sdk"))


class Courier:
    def __init__(self, receiver: Receiver) -> None:
        self.receiver = receiver
        self.sent = 0
        self.dropped = 0
        self.is_reachable = True
        # Not by its credentials: what a wrong password held up must go out with the right one.
        digest = hashlib.sha256(os.fsencode(receiver.address.url.geturl())).hexdigest()[:16]
        path = state_folder() / f"{receiver.kind}-{digest}.sqlite"
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.backlog = Backlog(path)
        except (OSError, sqlite3.Error) as error:
            reason = getattr(error, "strerror", None) or error
            raise UniteError(f"Cannot keep alerts in {path}: {reason}. Set UNITE_STATE to another folder.") from None
        self._turn = FileLock(path.with_suffix(".lock"))  # other watchers may have the same receiver
        self._wake = threading.Event()
        self._closing = threading.Event()
        self._complaints: set[str] = set()
        self._counting = threading.Lock()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def add(self, body: str) -> None:
        try:
            if pushed_out := self.backlog.add(body):
                self._drop(pushed_out, "its queue is full, and the oldest make room")
        except sqlite3.Error as error:
            self._drop(1, f"its queue cannot be written: {error}")
        self._wake.set()

    def finish(self) -> None:
        """Deliver what is waiting, and stop at the first failure."""
        self._closing.set()
        self._wake.set()

    def join(self, patience: float) -> None:
        """Wait for `finish` for as long as alerts keep leaving."""
        sent = None
        while self._thread.is_alive() and sent != self.sent:
            sent = self.sent
            self._thread.join(patience)
        name = self.receiver.address.name
        if self.dropped:
            say(f"Alerts for {name} that were dropped: {self.dropped}.")
        if waiting := len(self.backlog):
            say(f"Alerts for {name} that wait on disk for the next `watch`: {waiting}.")

    def _work(self) -> None:
        delay = _RETRY_SECONDS[0]
        while True:
            self._wake.clear()
            is_last_round = self._closing.is_set()
            sent = self.sent
            is_done = self._deliver_all()
            if is_last_round:
                return self.receiver.close()
            if is_done or self.sent > sent:
                delay = _RETRY_SECONDS[0]
            if is_done:
                self._wake.wait()
            else:
                self._closing.wait(delay)
                delay = min(2 * delay, _RETRY_SECONDS[1])

    def _deliver_all(self) -> bool:
        name = self.receiver.address.name
        try:
            with self._turn:
                while oldest := self.backlog.oldest():
                    number, body = oldest
                    try:
                        self.receiver.send(body)
                        self.sent += 1
                    except Refused as refusal:
                        self._drop(1, str(refusal))
                    self.backlog.remove(number)
                    if not self.is_reachable:
                        say(f"Alerts reach {name} again.")
                    self.is_reachable = True
        except (Unreachable, OSError, sqlite3.Error) as error:
            if self.is_reachable:
                say(f"Alerts cannot reach {name}: {error}. They wait on disk.")
            self.is_reachable = False
            return False
        return True

    def _drop(self, count: int, reason: str) -> None:
        with self._counting:
            self.dropped += count
            if reason not in self._complaints:
                self._complaints.add(reason)
                say(f"Dropping alerts for {self.receiver.address.name}: {reason}.")
