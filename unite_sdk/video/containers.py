"""Read chosen frames from a video file, feeding the decoder only the packets that lead up to them."""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.codeccontext import VideoCodecContext
from av.video.frame import PictureType
from av.video.stream import VideoStream

from unite_sdk.video.index import FrameIndex, packets_of
from unite_sdk.video.pixels import MAX_PIXELS, check_size, pixel_aspect
from unite_sdk.video.sampling import Indices

Numbered = Iterator[tuple[int, av.VideoFrame]]
_TimedPacket = tuple[av.Packet, float, float]  # when it is decoded, and when it is shown

# No playlist format and no protocol but `file`: a video cannot make us open anything else.
FORMATS = (
    "asf,avi,dhav,dv,flv,gif,h264,hevc,ivf,m4v,matroska,mjpeg,mov,mpeg,mpegts,mpegvideo,mpjpeg,mxf,nut,obu,ogg,"
    "yuv4mpegpipe"
)
_OPEN_OPTIONS = {"protocol_whitelist": "file", "format_whitelist": f"{FORMATS},jpeg_pipe"}  # large raw MJPEG
# Before version 19, PyAV by default refuses a file whose title is not UTF-8.
LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
_SEEK_DISTANCE = 100  # packets; fewer are quicker to read past
_MAX_B_FRAMES = 16
_MAX_LEAD_IN = 2  # keyframes
_QUIET_PACKETS = 2  # so many in a row may give no frame in an intact file: a second field, or an encoder's padding


@dataclass
class _Stretch:
    """An unbroken run of packets, from a keyframe to the last that its wanted frames need."""

    first: int
    last: int
    first_wanted: int
    last_wanted: int


class VideoFile:
    """`times` holds each frame's playing time in seconds from the first, in display order."""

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
            self._index = index = FrameIndex(path, container, stream)
            if container.format.name == "jpeg_pipe" and len(index.times) == 1:
                raise ValueError("it is a picture, not a video")
        self.times, self.jumps = index.times, index.jumps
        self.is_cut_short = index.is_cut_short
        self.damaged = set(index.damaged)
        """The frames known to be damaged. Decoding adds to them."""

    def frames(self, numbers: Indices, threads: int = 1, lead_in: int = 0) -> Numbered:
        """Numbered frames in display order, among them those of the sorted `numbers` that decode."""
        index, wanted = self._index, set(self._index.packet_of_frame[numbers].tolist())
        with self._open() as container:
            stream = picture_stream(container)
            decoder = _decoder(stream, threads)
            for stretch, packets in self._read(container, stream, self._stretches(numbers, lead_in)):
                faults: set[int] = set()  # they count only if the stretch was entered well
                frames = self._decode(decoder, enumerate(packets, stretch.first), wanted, faults)
                if not index.is_ordered:
                    frames = _counted(frames, decoder, may_open_late=stretch.first > index.entries[0])
                opening = next(frames, None)
                can_go_back = lead_in < _MAX_LEAD_IN and stretch.first > index.entries[0]
                if can_go_back and not _opens_well(opening, stretch):
                    yield from self.frames(numbers[numbers >= stretch.first_wanted], threads, lead_in + 1)
                    return
                reached = stretch.first_wanted - 1
                for reached, frame in chain([opening] if opening else [], frames):
                    self.damaged |= faults
                    faults.clear()
                    yield reached, frame
                if threads > 1 and reached < stretch.last_wanted:  # an error also loses the other threads' frames
                    yield from self.frames(numbers[numbers > max(reached, stretch.first_wanted - 1)], 1, lead_in)
                    return
                self.damaged |= faults

    @contextmanager
    def excerpt(self, start: float, end: float) -> Iterator[tuple[VideoStream, Iterator[_TimedPacket]]]:
        """The packets from the keyframe before `start` up to `end`. All times are those that a player shows."""
        index = self._index
        times = self.jumps.on_clock(self.times)
        first, last = np.maximum(np.searchsorted(times, [start, end], "right") - 1, 0)
        keyframe = np.searchsorted(index.keyframes, index.packet_of_frame[first], "right") - 1
        stretch = _Stretch(int(index.keyframes[keyframe]), int(index.packet_of_frame[: last + 1].max()), first, last)
        shown = times[np.maximum(index.frame_of_packet[stretch.first : stretch.last + 1], 0)]
        decoded = np.sort(shown)
        decoded -= (decoded - shown).max()  # no frame is shown before it is decoded
        with self._open() as container:
            stream = picture_stream(container)
            _, packets = next(self._read(container, stream, [stretch]))
            yield stream, zip(packets, decoded.tolist(), shown.tolist(), strict=False)

    def is_lost(self, number: int, previous: int) -> bool:
        """Whether a frame that did not come is damage, given the last one that did."""
        return number - previous > _QUIET_PACKETS and not self._index.repeats(number)

    def groups(self) -> tuple[Indices, Indices]:
        """The numbers of the keyframes, and each frame's size in bytes, which is 0 for a keyframe."""
        index = self._index
        is_key = np.isin(index.packet_of_frame, index.keyframes)
        return np.flatnonzero(is_key), np.where(is_key, 0, index.packet_bytes[index.packet_of_frame])

    def _open(self) -> InputContainer:
        return av.open(str(self._path.absolute()), container_options=_OPEN_OPTIONS, **LENIENT_TAGS)

    def _stretches(self, numbers: Indices, lead_in: int) -> list[_Stretch]:
        """Each begins `lead_in` keyframes earlier than it should need to."""
        index = self._index
        # By frame, since one that is stored after a keyframe but shown before it needs the keyframe before.
        entry_frames = np.maximum.accumulate(index.frame_of_packet[index.entries])
        firsts = index.entries[np.maximum(np.searchsorted(entry_frames, numbers, "right") - 1 - lead_in, 0)]
        delay = 0 if index.is_ordered else index.reordering + _QUIET_PACKETS
        lasts = np.minimum(index.packet_of_frame[numbers] + delay, len(index.packet_bytes) - 1)
        stretches: list[_Stretch] = []
        for first, last, number in zip(firsts.tolist(), lasts.tolist(), numbers.tolist(), strict=True):
            if stretches and first <= stretches[-1].last + 1:
                stretches[-1].last = max(stretches[-1].last, last)
                stretches[-1].last_wanted = number
            else:
                stretches.append(_Stretch(first, last, number, number))
        return stretches

    def _decode(
        self, decoder: VideoCodecContext, packets: Iterable[tuple[int, av.Packet]], wanted: set[int], faults: set[int]
    ) -> Numbered:
        """Each frame with the number that the index gives its packet."""
        index = self._index
        may_skip = index.is_ordered and decoder.name == "h264"
        number = 0

        def decode(packet: av.Packet | None) -> Numbered:
            try:
                frames = decoder.decode(packet)
            except av.FFmpegError:
                faults.add(index.frame_near(number))
                return
            for frame in frames:
                if frame.pts is not None and (shown := int(index.frame_of_packet[frame.pts])) >= 0:
                    if frame.is_corrupt:
                        faults.add(shown)
                    yield shown, frame

        for number, packet in packets:
            packet.pts = number  # the decoder hands it on to the frame, whatever the file's own stamps are worth
            if may_skip:
                decoder.skip_frame = "DEFAULT" if number in wanted else "NONREF"
            yield from decode(packet)
        yield from decode(None)
        decoder.flush_buffers()

    def _read(
        self, container: InputContainer, stream: VideoStream, stretches: list[_Stretch]
    ) -> Iterator[tuple[_Stretch, Iterator[av.Packet]]]:
        packets, position, can_seek = packets_of(container, stream), 0, self._index.can_seek
        for stretch in stretches:
            if can_seek and stretch.first - position > _SEEK_DISTANCE:
                found = self._seek(container, stream, stretch.first)
                packets, position = found or (self._from_the_start(), 0)
                can_seek = bool(found)
            yield stretch, islice(packets, stretch.first - position, stretch.last + 1 - position)
            position = stretch.last + 1

    def _seek(
        self, container: InputContainer, stream: VideoStream, goal: int
    ) -> tuple[Iterator[av.Packet], int] | None:
        """Packets from the `goal`-th or an earlier one, and that one's number. Seeks miss, so each is checked."""
        index = self._index
        keyframe = int(np.searchsorted(index.keyframes, goal))
        for stamp in index.keyframe_stamps[keyframe::-1][:2].tolist():
            with suppress(av.FFmpegError, StopIteration):
                container.seek(stamp, stream=stream)
                reached = next(packets := packets_of(container, stream))
                at = int(np.searchsorted(index.packet_places, reached.pos or 0))
                if at <= goal and (index.packet_places[at], index.packet_bytes[at]) == (reached.pos, reached.size):
                    return chain([reached], packets), at
        return None

    def _from_the_start(self) -> Iterator[av.Packet]:
        with self._open() as container:
            yield from packets_of(container, picture_stream(container))


def _decoder(stream: VideoStream, threads: int) -> VideoCodecContext:
    decoder = stream.codec_context
    decoder.thread_count = threads
    if threads > 1:
        decoder.thread_type = "AUTO"
    decoder.options = {"max_pixels": str(MAX_PIXELS)}
    return decoder


def _opens_well(opening: tuple[int, av.VideoFrame] | None, stretch: _Stretch) -> bool:
    """With a whole picture, and in time. An intra-refresh stream's keyframes only begin to paint one."""
    if opening is None:
        return False
    number, frame = opening
    return number <= stretch.first_wanted and frame.pict_type not in (PictureType.P, PictureType.B)


def _counted(frames: Numbered, decoder: VideoCodecContext, may_open_late: bool) -> Numbered:
    """Frames leave the decoder in display order, so each takes the lowest of their numbers that is still free.

    Unlike a plain count, this keeps its place when a packet gives no frame.
    """
    waiting: deque[av.VideoFrame] = deque()
    free: list[int] = []

    def take() -> tuple[int, av.VideoFrame]:
        nonlocal may_open_late
        number = heapq.heappop(free)
        # B-frames that are stored after the opening keyframe but shown before it are dropped, and it takes their turn.
        if may_open_late and decoder.has_b_frames and free:
            number = free[0] - 1
        may_open_late = False
        return number, waiting.popleft()

    for number, frame in frames:
        waiting.append(frame)
        heapq.heappush(free, number)
        if len(waiting) > (_MAX_B_FRAMES if decoder.has_b_frames else 0):
            yield take()
    while waiting:
        yield take()


def picture_stream(container: InputContainer) -> VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, VideoStream) or stream.disposition & av.stream.Disposition.attached_pic:
        raise ValueError("it has no picture")
    if stream.codec_context is None:
        raise ValueError("its codec is not supported; convert it to H.264")
    return stream
