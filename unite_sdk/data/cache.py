"""Decode each video once: a bounded store of downscaled frames that epochs, stages and runs share.

An entry is one file: a JSON header line, then raw RGB frames that are mapped rather than read.
"""

import hashlib
import json
import os
import shutil
import threading
import zlib
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from unite_sdk.errors import VideoError
from unite_sdk.files import replacing
from unite_sdk.video.decode import Decoded, decode
from unite_sdk.video.identity import Video
from unite_sdk.video.pixels import RESIZE, Pixels
from unite_sdk.video.sampling import even_positions
from unite_sdk.video.workers import isolated

_SUFFIX = ".frames"
_HEADER_BYTES = 256  # at most


def cache_folder() -> Path:
    return Path(os.environ.get("UNITE_CACHE") or user_cache_path("unite-sdk"))


def cache_entries() -> dict[Path, os.stat_result]:
    """Only files that we named, in case the folder is shared with something else."""
    paths = (cache_folder() / "frames").glob(f"{'[0-9a-f]' * 32}{_SUFFIX}*")
    return {path: stat for path in paths if (stat := _stat(path))}


@dataclass(frozen=True)
class CachedVideo:
    """A video that decodes, and where its frames are if there was room for them."""

    video: Video
    entry: Path
    count: int
    seconds: float
    size: tuple[int, int]


class FrameCache:
    def __init__(self, frames: int, short_side: int, budget_gb: float) -> None:
        self._frames, self._short_side = frames, short_side
        self._folder = cache_folder() / "frames"
        self._folder.mkdir(parents=True, exist_ok=True)
        # Newest first, so that `popitem` evicts what has gone longest unused.
        entries = sorted(cache_entries().items(), key=lambda entry: entry[1].st_mtime, reverse=True)
        self._evictable = {path: stat.st_size for path, stat in entries}
        self._used = sum(self._evictable.values())
        # Half of the free disk stays free for checkpoints and the model.
        self.budget = min(int(budget_gb * 1e9), self._used + shutil.disk_usage(self._folder).free // 2)
        self._lock = threading.Lock()

    def expected_bytes(self, videos: int) -> int:
        """For 16:9 videos of at most five seconds."""
        return videos * min(self._frames, 150) * self._short_side**2 * 3 * 16 // 9

    def protect(self, videos: list[Video]) -> None:
        """Keep these videos' entries when making room: a run must not evict what it is about to use."""
        for video in videos:
            with suppress(VideoError):
                self._evictable.pop(self._entry(video), None)

    def add(self, video: Video) -> CachedVideo:
        """Safe to call from many threads."""
        entry = self._entry(video)
        if decoded := _load(entry, verify=True):
            with suppress(OSError):
                os.utime(entry)
        else:
            decoded = self._decode(video)
            if self._make_room(decoded.frames.nbytes + _HEADER_BYTES):
                _store(entry, decoded)
        return CachedVideo(video, entry, len(decoded.frames), decoded.seconds, decoded.size)

    def read(self, cached: CachedVideo, positions: np.ndarray) -> Pixels:
        """The frames at `positions`. A video with no entry is decoded again, to the same pixels."""
        if decoded := _load(cached.entry):
            return np.asarray(decoded.frames[positions])
        choose = partial(_among_cached, limit=self._frames, positions=positions)
        return isolated(decode, cached.video, choose, self._short_side).frames

    def _decode(self, video: Video) -> Decoded:
        return isolated(decode, video, partial(even_positions, limit=self._frames), self._short_side)

    def _entry(self, video: Video) -> Path:
        try:
            identity = repr((video.stamp(), self._frames, self._short_side, RESIZE))
        except OSError as error:
            raise VideoError(video, (error.strerror or "unreadable").lower()) from None
        return self._folder / (hashlib.sha256(identity.encode()).hexdigest()[:32] + _SUFFIX)

    def _make_room(self, size: int) -> bool:
        with self._lock:
            while self._used + size > self.budget and self._evictable:
                path, freed = self._evictable.popitem()
                path.unlink(missing_ok=True)
                self._used -= freed
            fits = self._used + size <= self.budget
            self._used += size * fits
            return fits


def _among_cached(count: int, limit: int, positions: np.ndarray) -> np.ndarray:
    return even_positions(count, limit)[positions]


def _stat(path: Path) -> os.stat_result | None:
    with suppress(FileNotFoundError):  # another run may have just evicted it
        return path.stat()
    return None


def _store(entry: Path, decoded: Decoded) -> None:
    frames = np.ascontiguousarray(decoded.frames)
    header = {"shape": frames.shape, "crc": zlib.crc32(frames.data), "seconds": decoded.seconds, "size": decoded.size}
    # Another run may evict the scratch file; the video is then decoded on demand.
    with suppress(FileNotFoundError), replacing(entry, durable=False) as scratch, scratch.open("wb") as file:
        file.write(json.dumps(header).encode() + b"\n")
        file.write(frames.data)


def _load(entry: Path, verify: bool = False) -> Decoded | None:
    """None if the entry is absent or damaged."""
    with suppress(OSError, ValueError, KeyError, TypeError), entry.open("rb") as file:
        header = json.loads(file.readline(_HEADER_BYTES))
        frames = np.memmap(file, np.uint8, "r", offset=file.tell()).reshape(header["shape"])
        if not verify or zlib.crc32(frames.data) == header["crc"]:
            return Decoded(frames, header["seconds"], tuple(header["size"]))
    return None
