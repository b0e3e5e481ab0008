"""Decode each video once: a bounded store of downscaled frames that epochs, stages and runs share.

An entry is one file: a JSON header line, then raw RGB frames that are mapped rather than read.
"""

import hashlib
import json
import os
import shutil
import threading
import zlib
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from unite_sdk.common.files import cache_folder, replacing
from unite_sdk.common.progress import say, track
from unite_sdk.data.entries import SUFFIX, cache_entries
from unite_sdk.errors import VideoError
from unite_sdk.training import distributed
from unite_sdk.video.decode import REVISION, Decoded, decode
from unite_sdk.video.identity import Video
from unite_sdk.video.pixels import RESIZE, Pixels
from unite_sdk.video.sampling import even_positions
from unite_sdk.video.workers import isolated, map_ahead

_HEADER_BYTES = 512  # at most
MAX_UNREADABLE_SHARE = 0.1
_ALWAYS_TOLERATED = 2


@dataclass(frozen=True)
class CachedVideo:
    """A video that decodes, and where its frames are if there was room for them."""

    video: Video
    entry: Path
    count: int
    seconds: float
    size: tuple[int, int]
    warning: str | None = None
    """What part of the video could not be read."""


class FrameCache:
    def __init__(self, frames: int, short_side: int, budget_gb: float) -> None:
        self._frames, self._short_side = frames, short_side
        self._folder = cache_folder() / "frames"
        self._folder.mkdir(parents=True, exist_ok=True)
        # Newest first, so that `popitem` evicts what has gone longest unused.
        entries = sorted(cache_entries().items(), key=lambda entry: entry[1].st_mtime, reverse=True)
        # Processes that fill the cache together each answer for a part of its entries and of its budget.
        local_rank, processes = distributed.local_rank_and_size()
        self._evictable = {
            path: stat.st_size for path, stat in entries if int(path.name[:8], 16) % processes == local_rank
        }
        self._used = sum(self._evictable.values())
        # Half of the free disk stays free for checkpoints and the model.
        self.budget = min(
            int(budget_gb * 1e9), sum(stat.st_size for _, stat in entries) + shutil.disk_usage(self._folder).free // 2
        )
        self._my_budget = self.budget // processes
        self._lock = threading.Lock()

    def expected_bytes(self, videos: int) -> int:
        """For 16:9 videos of at most five seconds."""
        return videos * min(self._frames, 150) * self._short_side**2 * 3 * 16 // 9

    def protect(self, videos: Sequence[Video]) -> None:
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
        return CachedVideo(video, entry, len(decoded.frames), decoded.seconds, decoded.size, decoded.warning)

    def read(self, cached: CachedVideo, positions: np.ndarray) -> Pixels:
        """The frames at `positions`. A video with no entry is decoded again, to the same pixels."""
        if decoded := _load(cached.entry):
            return np.asarray(decoded.frames[positions])
        if cached.warning:  # what stands in for a lost frame depends on which others are decoded
            return self._decode(cached.video).frames[positions]
        return self._decode_some(cached.video, positions)

    def add_all(self, videos: Sequence[Video]) -> tuple[dict[Video, CachedVideo], dict[Video, VideoError]]:
        """The readable videos and the others."""
        self._forecast(len(videos))
        self.protect(videos)

        def add(video: Video) -> CachedVideo | VideoError:
            try:
                return self.add(video)
            except VideoError as error:
                return error

        results = distributed.map_on_node(
            lambda mine: list(track(map_ahead(add, mine), "Reading videos", len(mine))), videos
        )
        pairs = list(zip(videos, results, strict=True))
        for video, result in pairs:
            if isinstance(result, CachedVideo) and result.warning:
                say(f"Partly read: {video}: {result.warning}")
        return (
            {video: result for video, result in pairs if isinstance(result, CachedVideo)},
            {video: result for video, result in pairs if isinstance(result, VideoError)},
        )

    def remembered(self, video: Video, recipe: tuple[object, ...], compute: Callable[[], Any]) -> Any:
        """A small JSON result that is slow to get from a video. It is evicted and cleared as frames are."""
        with suppress(ValueError):
            return json.loads(self.recall(video, recipe) or b"")
        content = json.dumps(compute())
        self.remember(video, recipe, content.encode())
        return json.loads(content)

    def recall(self, video: Video, recipe: tuple[object, ...]) -> bytes | None:
        """What `remember` was given, if it is still there and whole."""
        with suppress(OSError, VideoError, zlib.error):
            return zlib.decompress(self._entry(video, recipe).read_bytes())
        return None

    def remember(self, video: Video, recipe: tuple[object, ...], content: bytes) -> None:
        stored = zlib.compress(content, level=0)  # for its checksum
        if self._make_room(len(stored)):
            # The video may be gone by now, and another run may evict the scratch file.
            with suppress(FileNotFoundError, VideoError), replacing(self._entry(video, recipe), False) as scratch:
                scratch.write_bytes(stored)

    def _forecast(self, videos: int) -> None:
        say(
            f"Frame cache: about {self.expected_bytes(videos) / 1e9:.1f} GB for {videos} videos, "
            f"of {self.budget / 1e9:.1f} GB allowed. What does not fit is decoded on demand."
        )

    def _recipe(self, video: Video) -> tuple[object, ...]:
        """All that shapes an entry, apart from the video."""
        return self._frames, self._short_side, RESIZE

    def _decode_some(self, video: Video, positions: np.ndarray) -> Pixels:
        choose = partial(_among_cached, limit=self._frames, positions=positions)
        return isolated(decode, video, choose, self._short_side).frames

    def _decode(self, video: Video) -> Decoded:
        return isolated(decode, video, partial(even_positions, limit=self._frames), self._short_side)

    def _entry(self, video: Video, recipe: tuple[object, ...] = ()) -> Path:
        try:
            identity = repr((video.stamp(), REVISION, *(recipe or self._recipe(video))))
        except OSError as error:
            raise VideoError(video, (error.strerror or "unreadable").lower()) from None
        return self._folder / (hashlib.sha256(identity.encode()).hexdigest()[:32] + SUFFIX)

    def _make_room(self, size: int) -> bool:
        with self._lock:
            while self._used + size > self._my_budget and self._evictable:
                path, freed = self._evictable.popitem()
                path.unlink(missing_ok=True)
                self._used -= freed
            fits = self._used + size <= self._my_budget
            self._used += size * fits
            return fits


def _among_cached(count: int, limit: int, positions: np.ndarray) -> np.ndarray:
    return even_positions(count, limit)[positions]


def _store(entry: Path, decoded: Decoded) -> None:
    frames = np.ascontiguousarray(decoded.frames)
    header = {
        "shape": frames.shape,
        "crc": zlib.crc32(frames.data),
        "seconds": decoded.seconds,
        "size": decoded.size,
        "warning": decoded.warning,
    }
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
            return Decoded(frames, header["seconds"], tuple(header["size"]), header["warning"])
    return None


def too_many_unreadable(domains: Mapping[str, Sequence[Video]], unreadable: Container[Video]) -> list[str]:
    problems = []
    for name, videos in domains.items():
        lost = sum(video in unreadable for video in videos)
        if lost > max(MAX_UNREADABLE_SHARE * len(videos), _ALWAYS_TOLERATED) or lost == len(videos):
            problems.append(f"{lost} of the {len(videos)} {name} videos are unreadable. Repair or remove them.")
    return problems
