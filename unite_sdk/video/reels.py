"""Keep a stream's own packets, and make an event's clip and picture from them."""

import io
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
from av.video.stream import VideoStream

from unite_sdk.common.files import replacing
from unite_sdk.video.encode import write_video
from unite_sdk.video.pixels import MAX_PIXELS, Pixels, Resizer, pixel_aspect

TICK = Fraction(1, 90_000)
_MP4_CODECS = {"av1", "h264", "hevc", "mjpeg", "mpeg1video", "mpeg2video", "mpeg4", "vp9"}
_LARGEST_PICTURE = 1080


class Chunk(NamedTuple):
    """A packet that can cross to another process. Times are seconds."""

    content: bytes
    decoded: float
    shown: float
    is_keyframe: bool

    @classmethod
    def of(cls, packet: av.Packet, time: float) -> "Chunk":
        return cls(bytes(packet), time, time + display_delay(packet), packet.is_keyframe)

    def packet(self, origin: float) -> av.Packet:
        packet = av.Packet(self.content)
        packet.dts = round((self.decoded - origin) / TICK)
        packet.pts = round((self.shown - origin) / TICK)
        packet.time_base = TICK
        packet.is_keyframe = self.is_keyframe
        return packet


@dataclass
class Reel:
    template: bytes = b""
    """From `template_of`: what a decoder or a container must know of the stream."""
    chunks: list[Chunk] = field(default_factory=list)

    @contextmanager
    def open(self) -> Iterator[tuple[VideoStream, Iterable[Chunk]]]:
        with av.open(io.BytesIO(self.template), "r", "nut") as container:
            yield container.streams.video[0], self.chunks


def display_delay(packet: av.Packet) -> float:
    if packet.pts is None or packet.dts is None:
        return 0.0
    return max(float((packet.pts - packet.dts) * packet.time_base), 0.0)


def template_of(stream: VideoStream, chunk: Chunk, frame: av.VideoFrame) -> bytes:
    """A file of one packet. NUT stores any codec as it is. A stream joined between keyframes states no size."""
    content = io.BytesIO()
    with av.open(content, "w", "nut") as container:
        copy = container.add_stream_from_template(stream, opaque=True)
        copy.codec_context.width = frame.width
        copy.codec_context.height = frame.height
        packet = chunk.packet(chunk.decoded)
        packet.stream = copy
        container.mux(packet)
    return content.getvalue()


def from_keyframe(chunks: Iterable[Chunk], start: float, end: float) -> Iterator[Chunk]:
    """Up to `end`, from the last keyframe that is not after `start`, or else from the first."""
    lead_in: deque[Chunk] = deque()
    has_begun = False
    for chunk in chunks:
        if chunk.decoded > end:
            break
        if chunk.is_keyframe and chunk.shown <= start:
            lead_in.clear()
        has_begun |= chunk.is_keyframe
        if has_begun:
            lead_in.append(chunk)
        while lead_in and chunk.decoded > start:
            yield lead_in.popleft()
    yield from lead_in


def write_clip(path: Path, stream: VideoStream, chunks: list[Chunk]) -> None:
    """A copy, unless MP4 cannot hold the codec."""
    if stream.codec_context.codec.canonical_name not in _MP4_CODECS:
        rate = Fraction((len(chunks) - 1) / (chunks[-1].decoded - chunks[0].decoded)) if len(chunks) > 1 else 1
        pictures = (_pixels(frame, stream) for frame in _frames(stream, chunks))
        even = (picture[: len(picture) // 2 * 2, : picture.shape[1] // 2 * 2].copy() for picture in pictures)
        write_video(path, even, Fraction(rate).limit_denominator(1001), preset="veryfast")
        return
    with replacing(path) as scratch, av.open(str(scratch), "w", "mp4", {"movflags": "faststart"}) as container:
        copy = container.add_stream_from_template(stream, opaque=True)
        copy.time_base = TICK
        # A last frame of no length would not be shown.
        length = round((chunks[-1].decoded - chunks[0].decoded) / max(len(chunks) - 1, 1) / TICK) or 1
        earliest = -TICK.denominator
        for chunk in chunks:
            packet = chunk.packet(chunks[0].shown)
            packet.dts = max(packet.dts or 0, earliest)  # MP4 needs them to rise
            packet.pts = max(packet.pts or 0, packet.dts)
            packet.duration = length
            earliest = packet.dts + 1
            packet.stream = copy
            container.mux(packet)


def last_picture(stream: VideoStream, chunks: list[Chunk]) -> Pixels:
    if not (last := deque(_frames(stream, chunks), maxlen=1)):
        raise ValueError("none of its frames decodes")
    return _pixels(last[0], stream)


def _frames(stream: VideoStream, chunks: list[Chunk]) -> Iterator[av.VideoFrame]:
    decoder = stream.codec_context
    decoder.options = {"max_pixels": str(MAX_PIXELS)}
    decoder.thread_count = 1
    for packet in [*(chunk.packet(chunks[0].decoded) for chunk in chunks), None]:
        with suppress(av.InvalidDataError):
            yield from decoder.decode(packet)


def _pixels(frame: av.VideoFrame, stream: VideoStream) -> Pixels:
    return Resizer(min(frame.width, frame.height, _LARGEST_PICTURE), pixel_aspect(stream))(frame)
