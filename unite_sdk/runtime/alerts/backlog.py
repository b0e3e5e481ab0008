"""A bounded queue of alerts on disk."""

import sqlite3
import threading
from pathlib import Path

CAPACITY = 100_000


class Backlog:
    """First in, first out. An alert is on disk when `add` returns. Threads and processes may share one."""

    def __init__(self, path: Path, capacity: int = CAPACITY) -> None:
        self._capacity = capacity
        self._lock = threading.Lock()
        self._database = sqlite3.connect(path, check_same_thread=False)
        self._database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "CREATE TABLE IF NOT EXISTS alerts (number INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT NOT NULL)"
        )

    def add(self, body: str) -> int:
        """Returns how many of the oldest had to make room."""
        with self._lock, self._database as database:
            number = database.execute("INSERT INTO alerts (body) VALUES (?)", [body]).lastrowid or 0
            return database.execute("DELETE FROM alerts WHERE number <= ?", [number - self._capacity]).rowcount

    def oldest(self) -> tuple[int, str] | None:
        with self._lock:
            return self._database.execute("SELECT number, body FROM alerts ORDER BY number LIMIT 1").fetchone()

    def remove(self, number: int) -> None:
        with self._lock, self._database as database:
            database.execute("DELETE FROM alerts WHERE number = ?", [number])

    def __len__(self) -> int:
        with self._lock:
            return self._database.execute("SELECT count(*) FROM alerts").fetchone()[0]
