"""Read chosen frames from a video file, decoding as little else as possible.

Frame counts and durations in headers are often absent or wrong.
So one pass over the packets, with no decoding, finds the real frames; a second feeds the decoder only
the packets that lead up to the wanted ones.
"""

from array import array
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from unite_sdk.video.identity import Video
from unite_sdk.video.pixels import MAX_PIXELS, check_size, pixel_aspect
from unite_sdk.video.sampling import Indices
from unite_sdk.video.truncation import is_cut_short

MAX_FRAMES = 5_000_000  # 46 hours at 30 frames a second
# No playlist format and no protocol but `file`: a video cannot make us open anything else.
FORMATS = "asf,avi,flv,gif,h264,hevc,ivf,m4v,matroska,mov,mpeg,mpegts,mpegvideo,mxf,ogg"
_OPEN_OPTIONS = {"protocol_whitelist": "file", "format_whitelist": FORMATS}
# Before version 19, PyAV by default refuses a file whose title is not UTF-8.
LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
# The others, AVI above all, store decoding order only, so their frames are counted instead.
_TIMESTAMPED_FORMATS = {"flv", "matroska", "mov", "mpegts"}
_SEEKABLE_FORMATS = {*_TIMESTAMPED_FORMATS, "avi"}
_SEEK_DISTANCE = 100  # packets; fewer are quicker to read past
_COUNTED_FRAMES = 3000  # beyond this, a file with no timestamps is entered at keyframes, to within a frame or two
_REORDERED_FRAMES = 4


class VideoFile:
    """`times` holds each frame's time in seconds from the first, in display order."""

    def __init__(self, path: Path) -> None:
        self._path = path
        if path.stat().st_size == 0:
            raise ValueError("the file is empty")
        with self._open() as container:
            stream = picture_stream(container)
            width, height = stream.codec_context.width or 1, stream.codec_context.height or 1
            check_size(width, height)
            self.pixels = width * height
            self.pixel_aspect = pixel_aspect(stream)
            self._index(container, stream)

    def frames(self, numbers: Indices, threads: int = 1) -> Iterator[tuple[int, av.VideoFrame]]:
        """Numbered frames in display order, among them those of the sorted `numbers`."""
        with self._open() as container:
            stream = picture_stream(container)
            decoder = stream.codec_context
            decoder.thread_count = threads
            if threads > 1:
                decoder.thread_type = "AUTO"
            decoder.options = {"max_pixels": str(MAX_PIXELS)}
            if self._timestamped:
                for frame in self._decode_selectively(container, stream, numbers):
                    if frame.pts is not None and frame.pts >= self._stamps[0]:
                        yield int(np.searchsorted(self._stamps, frame.pts)), frame
            elif len(self.times) > _COUNTED_FRAMES:
                yield from self._count_from_keyframes(container, stream, numbers)
            else:
                yield from enumerate(container.decode(stream))

    def groups(self) -> tuple[Indices, Indices]:
        """The numbers of the keyframes, and each frame's size in bytes, which is 0 for a keyframe."""
        is_key = np.isin(self._packet_of_frame, self._keyframes)
        return np.flatnonzero(is_key), np.where(is_key, 0, self._packet_bytes[self._packet_of_frame])

    def _open(self) -> InputContainer:
        return av.open(str(self._path.absolute()), container_options=_OPEN_OPTIONS, **LENIENT_TAGS)

    def _index(self, container: InputContainer, stream: VideoStream) -> None:
        kind, rows, ends_in_damage = container.format.name.split(",")[0], array("q"), False
        for packet in _packets(container, stream):
            ends_in_damage = packet.is_corrupt
            stamp = packet.dts if packet.pts is None else packet.pts
            rows.extend((stamp or 0, packet.is_keyframe, packet.is_discard, packet.size, packet.pos or 0))
            if len(rows) > 5 * MAX_FRAMES:
                raise ValueError(f"it has more than the limit of {MAX_FRAMES:,} frames; split it")
        # A transport stream is a slice of a broadcast, and may end anywhere.
        if (ends_in_damage and kind != "mpegts") or is_cut_short(self._path, kind, stream):
            raise ValueError("the file is cut short; copy or record it again")
        if not rows:
            raise ValueError("it has no frames")

        stamps, is_key, is_discarded, self._packet_bytes, self._places = np.frombuffer(rows, np.int64).reshape(-1, 5).T
        is_key[0] |= not is_key.any()
        self._keyframes = np.flatnonzero(is_key)
        self._keyframe_stamps = np.maximum.accumulate(stamps[self._keyframes])
        # What precedes the first keyframe cannot be decoded; what an edit list trims is decoded but not shown.
        shown = np.flatnonzero(~is_discarded.astype(bool) & (np.arange(len(stamps)) >= self._keyframes[0]))
        # A recording joined from pieces restarts its clock, and then only counting finds its frames.
        has_clock = len(np.unique(stamps[shown])) == len(shown) and _always_rises(stamps[self._keyframes])
        self._timestamped = has_clock and kind in _TIMESTAMPED_FORMATS
        self._can_seek = has_clock and kind in _SEEKABLE_FORMATS and _always_rises(self._places)
        if self._timestamped:
            shown = shown[stamps[shown] >= self._keyframe_stamps[0]]
        if not len(shown):
            raise ValueError("it has no frames")
        self._packet_of_frame = shown[np.argsort(stamps[shown], kind="stable")]
        self._stamps = stamps[self._packet_of_frame]
        if has_clock and stream.time_base:
            self.times = (self._stamps - self._stamps[0]) * float(stream.time_base)
        else:
            self.times = np.arange(len(shown)) / float(stream.guessed_rate or 25)

    def _decode_selectively(
        self, container: InputContainer, stream: VideoStream, numbers: Indices
    ) -> Iterator[av.VideoFrame]:
        decoder, wanted = stream.codec_context, set(self._packet_of_frame[numbers].tolist())
        # By time, since a frame stored after a keyframe but shown before it needs the keyframe before.
        keyframes = self._keyframes[np.searchsorted(self._keyframe_stamps, self._stamps[numbers], "right") - 1]
        for first, packets in self._read(container, stream, _stretches(keyframes, self._packet_of_frame[numbers])):
            for number, packet in enumerate(packets, start=first):
                if decoder.name == "h264":
                    decoder.skip_frame = "DEFAULT" if number in wanted else "NONREF"
                yield from decoder.decode(packet)
            yield from decoder.decode(None)
            decoder.flush_buffers()

    def _count_from_keyframes(
        self, container: InputContainer, stream: VideoStream, numbers: Indices
    ) -> Iterator[tuple[int, av.VideoFrame]]:
        decoder, wanted = stream.codec_context, numbers + self._keyframes[0]
        keyframes = self._keyframes[np.searchsorted(self._keyframes, wanted, "right") - 1]
        for first, packets in self._read(container, stream, _stretches(keyframes, wanted + _REORDERED_FRAMES)):
            frames = chain.from_iterable(map(decoder.decode, chain(packets, [None])))
            yield from enumerate(frames, first - int(self._keyframes[0]))
            decoder.flush_buffers()

    def _read(
        self, container: InputContainer, stream: VideoStream, stretches: list[list[int]]
    ) -> Iterator[tuple[int, Iterator[av.Packet]]]:
        """The number of each stretch's first packet, and its packets."""
        packets, position, can_seek = _packets(container, stream), 0, self._can_seek
        for first, last in stretches:
            if can_seek and first - position > _SEEK_DISTANCE:
                found = self._seek(container, stream, first)
                (packets, position), can_seek = found or (self._from_the_start(), 0), bool(found)
            yield first, islice(packets, first - position, last + 1 - position)
            position = last + 1

    def _seek(
        self, container: InputContainer, stream: VideoStream, goal: int
    ) -> tuple[Iterator[av.Packet], int] | None:
        """Packets from the `goal`-th or an earlier one, and that one's number. Seeks miss, so each is checked."""
        keyframe = int(np.searchsorted(self._keyframes, goal))
        for stamp in self._keyframe_stamps[keyframe::-1][:2].tolist():
            with suppress(av.FFmpegError, StopIteration):
                container.seek(stamp, stream=stream)
                reached = next(packets := _packets(container, stream))
                number = int(np.searchsorted(self._places, reached.pos or 0))
                if number <= goal and (self._places[number], self._packet_bytes[number]) == (reached.pos, reached.size):
                    return chain([reached], packets), number
        return None

    def _from_the_start(self) -> Iterator[av.Packet]:
        with self._open() as container:
            yield from _packets(container, picture_stream(container))


def open_video(path: Path) -> VideoFile:
    """Remembers the last few indexes, since a list may cut hundreds of clips from one recording."""
    return _indexed(path, Video(path).stamp())


@lru_cache(4)
def _indexed(path: Path, stamp: str) -> VideoFile:
    return VideoFile(path)


def _stretches(keyframes: Indices, wanted: Indices) -> list[list[int]]:
    """The first and last packet of each unbroken run that leads from keyframes to their wanted packets."""
    stretches: list[list[int]] = []
    for first, last in zip(keyframes.tolist(), wanted.tolist(), strict=True):
        if stretches and first <= stretches[-1][1] + 1:
            stretches[-1][1] = max(stretches[-1][1], last)
        else:
            stretches.append([first, last])
    return stretches


def _packets(container: InputContainer, stream: VideoStream) -> Iterator[av.Packet]:
    return (packet for packet in container.demux(stream) if packet.size)


def _always_rises(values: Indices) -> bool:
    return bool((np.diff(values) > 0).all())


def picture_stream(container: InputContainer) -> VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, VideoStream) or stream.disposition & av.stream.Disposition.attached_pic:
        raise ValueError("it has no picture")
    if stream.codec_context is None:
        raise ValueError("its codec is not supported; convert it to H.264")
    return stream
