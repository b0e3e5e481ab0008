"""Sample a file, a camera or a network stream at even moments, decoding each frame at most once."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from unite_sdk.common.urls import SCHEME, escape_credentials, looks_like_url, redact, redact_url
from unite_sdk.errors import VideoError
from unite_sdk.video.areas import EVERYTHING, Coverage
from unite_sdk.video.decode import Footage, reading
from unite_sdk.video.feeds import open_feed
from unite_sdk.video.identity import Video
from unite_sdk.video.live import Gap, live_frames, recorded_frames
from unite_sdk.video.observer import Observer, Plan, Sight
from unite_sdk.video.pixels import pixel_aspect
from unite_sdk.video.reels import Reel

_CAMERA = re.compile(r"(?:/dev/video)?(\d+)")


@dataclass(frozen=True)
class Source:
    name: str
    """Safe to print: a URL's password and keys are left out."""
    place: Video | str = field(repr=False)
    coverage: Coverage = EVERYTHING
    ca_file: Path | None = None
    """The certificates to trust, in place of the system's."""
    was_live: bool = False
    """Then it still is, however its next connection looks."""
    keeps_packets: bool = False

    def __str__(self) -> str:
        return self.name

    @classmethod
    def of(cls, given: str, name: str | None = None) -> "Source":
        """A path, a URL, or a camera's number or device, perhaps after `NAME=`."""
        if not name and not _is_path(given):
            name, given = _name_and_place(given)
        if SCHEME.match(url := given.strip()):
            return cls(redact(name) if name else redact_url(url), escape_credentials(url))
        if _is_broken_url(given):
            return cls(redact(name) if name else redact_url(url), Video(Path(given)))
        if (camera := _CAMERA.fullmatch(given)) and not _is_path(given):
            return cls(name or given, f"/dev/video{camera[1]}")
        return cls(name or given, Video(Path(given).expanduser()))


class Sample(NamedTuple):
    time: float
    """Seconds since the start of a recording. For a live source, the time of capture on `time.monotonic`'s clock."""
    sight: Sight
    is_live: bool = False
    progress: float = 0.0
    """The share of a recording that has been read, where its length is known."""
    gap: Gap | None = None
    reel: Reel | None = None


def sample_source(source: Source, plan: Plan, threads: int) -> Iterator[Sample]:
    if isinstance(source.place, Video):
        return _file_samples(source, source.place, plan, threads)
    return _feed_samples(source, source.place, plan, threads)


def _file_samples(source: Source, video: Video, plan: Plan, threads: int) -> Iterator[Sample]:
    if _is_broken_url(str(video.path)):
        raise VideoError(source, "no such file. If it is a stream, write SCHEME://HOST/PATH, as in rtsp://")
    with reading(source):
        footage = Footage(video)
        moments = np.append(
            np.arange(footage.times[0], footage.times[-1], plan.step), footage.times[0] + footage.seconds
        )
        frames = footage.pick(footage.on_screen(moments), threads)
        observe = Observer(plan, source.coverage, footage.reader.pixel_aspect)
        for count, (time, frame) in enumerate(zip(moments.tolist(), frames, strict=True), 1):
            yield Sample(time, observe(frame), progress=count / len(moments))


def _feed_samples(source: Source, place: str, plan: Plan, threads: int) -> Iterator[Sample]:
    with open_feed(source.name, place, source.ca_file) as feed:
        feed.stream.codec_context.thread_count = threads
        observe = Observer(plan, source.coverage, pixel_aspect(feed.stream))
        if source.was_live or not feed.is_recording():
            for time, frame, gap, reel in live_frames(feed, plan.step, source.keeps_packets):
                yield Sample(time, observe(frame), is_live=True, gap=gap, reel=reel)
            return
        seconds = (feed.container.duration or 0) / av.time_base
        for time, frame in recorded_frames(feed, plan.step):
            yield Sample(time, observe(frame), progress=min(time / seconds, 1) if seconds else 0)


def _name_and_place(given: str) -> tuple[str | None, str]:
    """An = may also be part of a path, a query or a password."""
    name, _, place = (part.strip() for part in given.partition("="))
    if not name or not place or looks_like_url(name):
        return None, given
    if SCHEME.match(place) or (":" not in name and ("/" not in name or looks_like_url(place))):
        return name, place
    return None, given


def _is_broken_url(given: str) -> bool:
    return looks_like_url(given) and not _is_path(given)


def _is_path(given: str) -> bool:
    try:
        return Path(given).is_file() or Path(given).is_dir()
    except OSError:
        return False
