"""Decode a network stream or a camera, and pick its frames at even moments."""

from collections import deque
from collections.abc import Iterator
from itertools import chain
from statistics import median
from typing import NamedTuple

import av
from av.video.frame import PictureType

from unite_sdk.video.clock import JUMP_SECONDS
from unite_sdk.video.feeds import Feed
from unite_sdk.video.reels import TICK, Chunk, Reel, display_delay, template_of

FROZEN = "the stream froze"
BEHIND = "frames were dropped, because decoding was behind"
_SHORTEST_GAP_SECONDS = 0.5
_MISSING_FRAMES = 3  # in a row make a gap
_LARGEST_LEAD_IN = 1000  # packets


class Gap(NamedTuple):
    """Time that nobody watched, since the sample before."""

    reason: str
    dropped: int = 0
    """The samples that were lost because this machine was too slow."""


class LiveFrame(NamedTuple):
    time: float
    frame: av.VideoFrame
    gap: Gap | None
    reel: Reel | None
    """The packets since the frame before. Only the first has a template."""


def live_frames(feed: Feed, step: float, keeps_packets: bool) -> Iterator[LiveFrame]:
    decoder = _LazyDecoder(feed)
    grid = _Grid(step)
    chunks: deque[Chunk] = deque(maxlen=_LARGEST_LEAD_IN)
    needs_template = keeps_packets
    overflows = 0
    for time, packet in feed.live_packets():
        if keeps_packets:
            chunks.append(Chunk.of(packet, time))
        decoder.add(time, packet)
        if time < grid.due:
            grid.advance(time)
            continue
        if not (frame := decoder.newest()):
            continue  # if this goes on, it becomes a gap
        missed, moments = grid.advance(time)
        gap = Gap(FROZEN) if missed else None
        if missed and feed.overflows > overflows:
            overflows += 1
            gap = Gap(BEHIND, missed)
        for moment in moments:
            reel = Reel(chunks=list(chunks)) if keeps_packets else None
            if reel and needs_template:
                reel.template = template_of(feed.stream, chunks[-1], frame)
            yield LiveFrame(moment, frame, gap, reel)
            chunks.clear()
            needs_template = False
            gap = None


def recorded_frames(feed: Feed, step: float) -> Iterator[tuple[float, av.VideoFrame]]:
    """For a recording behind a URL."""
    taken = 0
    for time, packet in chain(feed.recorded_packets(), [(0.0, None)]):
        for shown, frame in _decoded(feed, time, packet):
            while taken * step <= shown + TICK:
                yield taken * step, frame
                taken += 1


def _decoded(feed: Feed, time: float, packet: av.Packet | None) -> list[tuple[float, av.VideoFrame]]:
    """Frames leave the decoder later than their packets enter it, so each packet carries its time through."""
    if packet is not None:
        packet.pts = round((time + display_delay(packet)) / TICK)
        packet.dts = round(time / TICK)
    try:
        frames = feed.stream.codec_context.decode(packet)
    except av.InvalidDataError:
        return []  # networks lose packets, and the next keyframe repairs the picture
    return [(time if frame.pts is None else float(frame.pts * TICK), frame) for frame in frames]


class _LazyDecoder:
    """Decodes only when a frame is wanted, which keeps the caches warm and spares all before a keyframe."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._pending: list[tuple[float, av.Packet]] = []
        self._whole_keyframes = 0
        """In a row. An intra-refresh stream has one, and its later keyframes only begin to paint a picture."""

    def add(self, time: float, packet: av.Packet) -> None:
        is_closed = self._whole_keyframes >= 2 and not self._feed.stream.codec_context.has_b_frames
        if packet.is_keyframe and is_closed:
            self._pending.clear()
        elif len(self._pending) >= _LARGEST_LEAD_IN:
            self.newest()
        self._pending.append((time, packet))

    def newest(self) -> av.VideoFrame | None:
        frame = None
        for time, packet in self._pending:
            for _, frame in _decoded(self._feed, time, packet):
                if packet.is_keyframe:
                    self._whole_keyframes = self._whole_keyframes + 1 if frame.pict_type == PictureType.I else 0
        self._pending.clear()
        return frame


class _Grid:
    """Moments a step apart, which start afresh after a gap."""

    def __init__(self, step: float) -> None:
        self.due = -float("inf")
        self._step = step
        self._latest: float | None = None
        self._waits: deque[float] = deque(maxlen=9)

    def advance(self, time: float) -> tuple[int, list[float]]:
        """For the next frame: how many moments a gap before it took, and the moments that it stands for."""
        missed = 0
        if self._latest is None:
            self.due = time
        else:
            if time >= self.due and time - self._latest > self._longest_wait():
                missed = int((time - self.due) / self._step) + 1
                self.due = time
            self._waits.append(time - self._latest)
        self._latest = time
        moments = []
        while self.due <= time:
            moments.append(self.due)
            self.due += self._step
        return missed, moments

    def _longest_wait(self) -> float:
        if len(self._waits) < _MISSING_FRAMES:
            return max(JUMP_SECONDS, self._step)
        return max(_SHORTEST_GAP_SECONDS, self._step, _MISSING_FRAMES * median(self._waits))
