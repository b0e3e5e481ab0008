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
from unite_sdk.video.containers import FORMATS, LENIENT_TAGS, picture_stream
from unite_sdk.video.decode import Footage, reading
from unite_sdk.video.identity import Video
from unite_sdk.video.observer import Observer, Plan, Sight
from unite_sdk.video.pixels import MAX_PIXELS, pixel_aspect

_CAMERA = re.compile(r"(?:/dev/video)?(\d+)")
# No `file`: a stream's playlist cannot make us read the disk.
_NETWORK_OPTIONS = {
    "protocol_whitelist": "crypto,http,https,rtmp,rtmps,rtp,srt,srtp,tcp,tls,udp",
    "format_whitelist": f"{FORMATS},aac,hls,live_flv,mjpeg,mpjpeg,rtsp",
    "rtsp_transport": "tcp",
    "analyzeduration": "1000000",
}
_TIMEOUT_SECONDS = 10.0
_CLOCK_JUMP_SECONDS = 5


@dataclass(frozen=True)
class Source:
    name: str
    """Safe to print: a URL's password and keys are left out."""
    place: Video | str = field(repr=False)
    coverage: Coverage = EVERYTHING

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
    """Seconds since the start of the file, or since connecting."""
    sight: Sight
    is_live: bool = False


def sample_source(source: Source, plan: Plan, threads: int) -> Iterator[Sample]:
    if isinstance(source.place, Video):
        if _is_broken_url(str(source.place.path)):
            raise VideoError(source, "no such file. If it is a stream, write SCHEME://HOST/PATH, as in rtsp://")
        with reading(source):
            footage = Footage(source.place)
            moments = np.append(
                np.arange(footage.times[0], footage.times[-1], plan.step), footage.times[0] + footage.seconds
            )
            frames = footage.pick(footage.on_screen(moments), threads)
            observe = Observer(plan, source.coverage, footage.reader.pixel_aspect)
            for time, frame in zip(moments.tolist(), frames, strict=True):
                yield Sample(time, observe(frame))
        return
    kind, options = (None, _NETWORK_OPTIONS) if SCHEME.match(source.place) else ("v4l2", {})
    try:
        with av.open(
            source.place, "r", kind, container_options=options, timeout=_TIMEOUT_SECONDS, **LENIENT_TAGS
        ) as feed:
            stream = picture_stream(feed)
            stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
            timed = _at_even_moments(_tolerantly_decoded(feed, stream), plan.step, float(stream.guessed_rate or 25))
            observe = Observer(plan, source.coverage, pixel_aspect(stream))
            for time, frame in timed:
                yield Sample(time, observe(frame), is_live=not feed.duration)
    except (av.FFmpegError, OSError, ValueError) as error:  # FFmpeg's own text quotes the URL, credentials and all
        raise VideoError(source, getattr(error, "strerror", None) or str(error)) from None


def _tolerantly_decoded(feed: av.container.InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    for packet in feed.demux(stream):
        try:
            yield from stream.codec_context.decode(packet)
        except av.InvalidDataError:
            continue  # networks lose packets, and the next keyframe repairs the picture


def _at_even_moments(
    frames: Iterator[av.VideoFrame], step: float, rate: float
) -> Iterator[tuple[float, av.VideoFrame]]:
    clock, stamp, taken = -1 / rate, None, 0
    for frame in frames:
        gap = frame.time - stamp if stamp is not None and frame.time is not None else 0
        clock, stamp = clock + (gap if 0 < gap < _CLOCK_JUMP_SECONDS else 1 / rate), frame.time
        while taken * step <= clock + 1e-6:
            yield taken * step, frame
            taken += 1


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
