"""Open a network stream or a local camera, and read its packets as they arrive."""

import errno
import queue
import threading
import time
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from urllib.parse import urlsplit

import av
from av.container import InputContainer

from unite_sdk.common.urls import SCHEME
from unite_sdk.errors import VideoError
from unite_sdk.video.arrivals import TOLERANCE_SECONDS, Arrival, LiveClock
from unite_sdk.video.certificates import tls_options
from unite_sdk.video.clock import JUMP_SECONDS
from unite_sdk.video.containers import FORMATS, LENIENT_TAGS, picture_stream
from unite_sdk.video.pixels import MAX_PIXELS
from unite_sdk.video.reels import display_delay

TIMEOUT_SECONDS = 10.0
# No `file`: a stream's playlist cannot make us read the disk.
_NETWORK_OPTIONS = {
    "protocol_whitelist": "crypto,http,https,rtmp,rtmps,rtp,srt,srtp,tcp,tls,udp",
    "format_whitelist": f"{FORMATS},aac,hls,live_flv,mjpeg,mpjpeg,rtsp",
    "rtsp_flags": "prefer_tcp",
    "analyzeduration": "1000000",
    "fpsprobesize": "0",  # frames that wait for the probe lose their arrival times
}
_SILENCE = f"no picture came for {TIMEOUT_SECONDS:g} s"
_BACKLOG_SECONDS = 10
_PLAYLIST_TOLERANCE_SECONDS = 10  # a playlist is polled, so its segments come unevenly
_PLACEHOLDER_BYTES = 10**9 - 1  # some cameras state a huge length for a stream that has none
_AT_ONCE_SECONDS = 0.05
_GLANCE_SECONDS = 0.5
_DOWNLOAD_SPEED = 8  # times real time
_LONGEST_BACKLOG_SECONDS = 60  # that a live server sends to a new viewer

_Arrived = tuple[Arrival, av.Packet]


class Feed:
    def __init__(self, container: InputContainer, scheme: str, connected: float) -> None:
        self.container = container
        self.stream = picture_stream(container)
        self.stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
        self.overflows = 0
        """How often packets were thrown away because decoding was behind."""
        self._scheme = scheme
        self._connected = connected
        # FFmpeg invents stamps for these, at 25 a second.
        self._has_stamps = not container.format.flags & av.format.Flags.no_timestamps.value
        self._is_closing = False
        self._reader: threading.Thread | None = None
        self._arrivals = self._read() if self._has_stamps else _backdated(self._read(), connected, time.monotonic())

    def is_recording(self) -> bool:
        """Whether it has an end. Over HTTP a duration says nothing: a live MP4 gives that of its first fragment."""
        container = self.container
        if container.format.name in ("hls", "rtsp") or self._scheme.startswith("rtmp"):
            return bool(container.duration)
        if not self._scheme.startswith("http"):
            return False
        size = container.size or 0
        if self._has_stamps and size > 0 and (size < _PLACEHOLDER_BYTES or container.duration):
            return True
        return self._is_download()

    def recorded_packets(self) -> Iterator[tuple[float, av.Packet]]:
        """Each with its playing time, which leaves out the jumps in the recording's clock."""
        usual_gap = 1 / float(self.stream.guessed_rate or 25)
        clock = None
        earlier = None
        for _, packet in self._arrivals:
            stamp = _stamp(packet)
            gap = 0 if stamp is None or earlier is None else stamp - earlier
            if clock is None:
                clock = -display_delay(packet)
            else:
                clock += gap if 0 < gap < JUMP_SECONDS else usual_gap
            earlier = stamp
            yield clock, packet

    def live_packets(self) -> Iterator[tuple[float, av.Packet]]:
        """Each with its time on `time.monotonic`'s clock. A thread reads them, so that decoding delays none."""
        waiting: queue.SimpleQueue[_Arrived | Exception | None] = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._fill, args=(waiting,), daemon=True)
        self._reader.start()
        failures = []

        def arrivals() -> Iterator[_Arrived]:
            while item := waiting.get():
                if isinstance(item, Exception):
                    failures.append(item)
                else:
                    yield item

        is_playlist = self.container.format.name == "hls"
        clock = LiveClock[av.Packet](_PLAYLIST_TOLERANCE_SECONDS if is_playlist else TOLERANCE_SECONDS)
        yield from clock.times(arrivals())
        if failures:
            raise failures[0]

    def close(self) -> None:
        self._is_closing = True
        if self._reader:
            self._reader.join()

    def _read(self) -> Iterator[_Arrived]:
        """Sound is read too, since it could keep a connection alive that brings no picture."""
        for_picture = 0.0
        packets = self.container.demux()
        while not self._is_closing:
            asked = time.monotonic()
            try:
                packet = next(packets, None)
            except OSError as error:
                # FFmpeg's word for a server that hangs up, which is how a stream of no stated length ends.
                if error.errno != errno.EIO or 0 < (self.container.size or 0) < _PLACEHOLDER_BYTES:
                    raise
                packet = None
            now = time.monotonic()
            for_picture += now - asked
            if packet is not None and packet.size and packet.stream_index == self.stream.index:
                for_picture = 0
                yield Arrival(now, _stamp(packet) if self._has_stamps else None), packet
            elif for_picture >= TIMEOUT_SECONDS:
                raise ValueError(_SILENCE)
            elif packet is None:
                return

    def _fill(self, waiting: queue.SimpleQueue[_Arrived | Exception | None]) -> None:
        arrived: deque[float] = deque()  # when those that are waiting did
        needs_keyframe = False
        try:
            for arrival, packet in self._arrivals:
                while len(arrived) > waiting.qsize():
                    arrived.popleft()
                if not needs_keyframe and arrived and arrival.at - arrived[0] > _BACKLOG_SECONDS:
                    self.overflows += 1
                    needs_keyframe = True
                if needs_keyframe and (arrived or not packet.is_keyframe):
                    continue
                needs_keyframe = False
                arrived.append(arrival.at)
                waiting.put((arrival, packet))
        except Exception as error:
            waiting.put(error)
        finally:
            waiting.put(None)

    def _is_download(self) -> bool:
        """With no stated length, a file shows itself by coming much faster than it plays."""
        opening: list[_Arrived] = []
        rest = self._arrivals
        self._arrivals = chain(opening, rest)
        opened = time.monotonic()
        seconds = 0.0
        for arrival, packet in rest:
            if opening:
                step = (_stamp(packet) or 0) - (_stamp(opening[-1][1]) or 0)
                seconds += step if 0 < step < JUMP_SECONDS else 0
            opening.append((arrival, packet))
            if seconds > _LONGEST_BACKLOG_SECONDS:
                return True
            if arrival.at - opened > max(_GLANCE_SECONDS, seconds / _DOWNLOAD_SPEED):
                return False
        return seconds > 2 * (time.monotonic() - self._connected)


@contextmanager
def open_feed(name: str, place: str, ca_file: Path | None) -> Iterator[Feed]:
    """Whatever goes wrong, in the block too, becomes a `VideoError`."""
    scheme = place.partition("://")[0].lower() if SCHEME.match(place) else ""
    try:
        connected = time.monotonic()
        with _open(place, scheme, ca_file) as container, closing(Feed(container, scheme, connected)) as feed:
            yield feed
    except (av.FFmpegError, OSError, ValueError) as error:
        raise VideoError(name, _reason(error, scheme)) from None


def _backdated(arrivals: Iterator[_Arrived], connected: float, opened: float) -> Iterator[_Arrived]:
    """The packets that FFmpeg took to learn the format all come at once. They arrived while it was opening."""
    waiting = []
    for arrival, packet in arrivals:
        if arrival.at > opened + _AT_ONCE_SECONDS:
            arrivals = chain([(arrival, packet)], arrivals)
            break
        waiting.append(packet)
    for count, packet in enumerate(waiting, 1):
        yield Arrival(connected + (opened - connected) * count / len(waiting), None), packet
    yield from arrivals


def _open(place: str, scheme: str, ca_file: Path | None) -> InputContainer:
    if not scheme:
        return av.open(place, "r", "v4l2", timeout=TIMEOUT_SECONDS, **LENIENT_TAGS)
    options = _NETWORK_OPTIONS | tls_options(place, ca_file)
    settings = dict(LENIENT_TAGS)
    if scheme == "https" and urlsplit(place).path.endswith(".m3u8"):
        from unite_sdk.video.playlists import PartFetcher

        settings["io_open"] = PartFetcher(place, options, TIMEOUT_SECONDS)
        options |= {"http_persistent": "0", "http_multiple": "0"}
    with warnings.catch_warnings():
        # Each protocol takes its own options, and which ones a URL leads to is not known beforehand.
        warnings.filterwarnings("ignore", ".* did not use these options")
        return av.open(place, "r", container_options=options, timeout=TIMEOUT_SECONDS, **settings)


def _reason(error: Exception, scheme: str) -> str:
    if isinstance(error, av.ExitError):
        return _SILENCE
    if isinstance(error, av.ProtocolNotFoundError):
        return f"this build of PyAV cannot read {scheme}://. Have a relay such as MediaMTX serve it as RTSP"
    return getattr(error, "strerror", None) or str(error)  # FFmpeg's own text quotes the URL, credentials and all


def _stamp(packet: av.Packet) -> float | None:
    ticks = packet.pts if packet.dts is None else packet.dts
    return None if ticks is None else float(ticks * packet.time_base)
