"""Find a file's real frames, their order and their times, from one pass over its packets with no decoding.

Frame counts and durations in headers are often absent or wrong.
"""

from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import av.logging
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from unite_sdk.video.clock import JUMP_SECONDS, Seconds, playing_times
from unite_sdk.video.damage import is_too_little
from unite_sdk.video.sampling import Indices
from unite_sdk.video.truncation import share_present

MAX_FRAMES = 5_000_000  # 46 hours at 30 frames a second
# The others, AVI above all, store decoding order only, so their frames are counted instead.
_TIMESTAMPED_FORMATS = {"flv", "matroska", "mov", "mpegts"}
_SEEKABLE_FORMATS = {*_TIMESTAMPED_FORMATS, "avi"}
_READ_THROUGH_FRAMES = 3000  # the others' keyframe flags can be wrong, so only a longer file relies on them
_FARTHEST_REORDERING = 64
_REPEAT_BYTES = 8  # a packet this small only says "the same again", and gives no frame
_CHUNK_HEADER_BYTES = 8
_NO_STAMP = -(1 << 63)
_COLUMNS = ("pts", "dts", "is_key", "is_discarded", "is_corrupt", "size", "place")
_ROW = np.dtype([(name, np.int64) for name in _COLUMNS])


class FrameIndex:
    """Packets are numbered as they are stored, and frames as they are shown."""

    def __init__(self, path: Path, container: InputContainer, stream: VideoStream) -> None:
        kind = container.format.name.split(",")[0]
        rows, holes = _scan(container, stream, kind)
        # A transport stream is a slice of a broadcast, and may end anywhere.
        ends_in_damage = kind != "mpegts" and bool(rows["is_corrupt"][-1:].any())
        rows = rows[: len(rows) - ends_in_damage]
        share = share_present(path, kind, stream, len(rows))
        self.is_cut_short = ends_in_damage or share < 1 or len(rows) in holes
        if not len(rows):
            raise ValueError("the file is cut short; copy or record it again" if share < 1 else "it has no frames")

        self.packet_bytes: Indices = rows["size"]
        self.packet_places: Indices = rows["place"]
        keyframes = np.flatnonzero(rows["is_key"] & (rows["size"] > _REPEAT_BYTES))
        self.keyframes = keyframes if len(keyframes) else np.zeros(1, np.int64)
        self._order_frames(rows, kind, stream)
        if is_too_little(share, self.times[-1]):
            raise ValueError("the file is cut short, and too little is left; copy or record it again")
        is_short = kind not in _TIMESTAMPED_FORMATS and len(rows) <= _READ_THROUGH_FRAMES
        self.entries = self.keyframes[:1] if is_short else self.keyframes
        """The keyframes at which decoding may begin."""
        holes += _broken(rows) + (_unread_chunks(rows, stream) if kind == "avi" else [])
        self.damaged = {self.frame_near(packet) for packet in holes if packet < len(rows)}
        """Frames at which the container itself shows damage."""

    def frame_near(self, packet: int) -> int:
        return max(int(self.frame_of_packet[packet]), 0)

    def repeats(self, frame: int) -> bool:
        return bool(self.packet_bytes[self.packet_of_frame[frame]] <= _REPEAT_BYTES)

    def _order_frames(self, rows: np.ndarray, kind: str, stream: VideoStream) -> None:
        # MPEG-4 part 2 may pack a B-frame into the packet before its own.
        may_be_packed = stream.codec_context.name == "mpeg4" and stream.codec_context.has_b_frames
        has_pts = kind in _TIMESTAMPED_FORMATS and not may_be_packed and (rows["pts"] != _NO_STAMP).all()
        stamps = rows["pts"] if has_pts else rows["dts"]
        # What precedes the first keyframe cannot be decoded; what an edit list trims is decoded but not shown.
        shown = self.keyframes[0] + np.flatnonzero(rows["is_discarded"][self.keyframes[0] :] == 0)
        if not len(shown):
            raise ValueError("it has no frames")

        self.keyframe_stamps: Indices = stamps[self.keyframes]
        self.can_seek = kind in _SEEKABLE_FORMATS and _rises(self.keyframe_stamps) and _rises(self.packet_places)
        self.reordering = stream.codec_context.reorder_depth
        """How many packets later than its turn a frame may be stored."""
        seconds = _seconds(stamps[shown], stream)
        self.is_ordered = has_pts and _rises(self.keyframe_stamps) and _gives_order(seconds, self.reordering)
        """Whether the stamps tell which packet each frame is in. If not, only decoding does."""
        if self.is_ordered:
            shown = shown[np.argsort(stamps[shown])]
            shown = shown[min(np.searchsorted(stamps[shown], self.keyframe_stamps[0]), len(shown) - 1) :]
            seconds = _seconds(stamps[shown], stream)
        elif self.reordering and not _rises(seconds):
            seconds = _seconds(rows["dts"][shown], stream)

        self.packet_of_frame: Indices = shown
        self.frame_of_packet = np.full(len(rows), -1)
        self.frame_of_packet[shown] = np.arange(len(shown))
        self.times, self.jumps = playing_times(seconds, 1 / _nominal_rate(stream))


def packets_of(container: InputContainer, stream: VideoStream) -> Iterator[av.Packet]:
    # Xvid and DivX pad an AVI with one-byte packets while their encoder fills up.
    return (packet for packet in container.demux(stream) if packet.size > 1)


def _scan(container: InputContainer, stream: VideoStream, kind: str) -> tuple[np.ndarray, list[int]]:
    """A row for each packet, and the packets before which something could not be read."""
    values, holes, count = array("q"), [], 0
    with _complaints(kind) as complaints:
        try:
            for count, packet in enumerate(packets_of(container, stream), start=1):
                if count > MAX_FRAMES:
                    raise ValueError(f"it has more than the limit of {MAX_FRAMES:,} frames; split it")
                if complaints:
                    holes += [count - 1 for _, source, _ in complaints if source == container.format.name]
                    complaints.clear()
                pts, dts = packet.pts, packet.dts
                values.extend((_NO_STAMP if pts is None else pts, _NO_STAMP if dts is None else dts))
                values.extend((packet.is_keyframe, packet.is_discard, packet.is_corrupt, packet.size, packet.pos or 0))
        except av.FFmpegError:
            holes.append(count)
        holes += [count for _, source, _ in complaints if source == container.format.name]
    return np.frombuffer(values, _ROW), holes


@contextmanager
def _complaints(kind: str) -> Iterator[list[tuple[int, str, str]]]:
    """These demuxers step over damage to the next part that they can read, and say so only in FFmpeg's log."""
    if kind not in {"asf", "flv", "matroska", "ogg"}:
        yield []
        return
    level = av.logging.get_level()
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as lines:
            yield lines
    finally:
        av.logging.set_level(level)


def _broken(rows: np.ndarray) -> list[int]:
    """Packets flagged as incomplete. So is the last of each piece of a joined recording, just before a keyframe."""
    return [at for at in np.flatnonzero(rows["is_corrupt"]).tolist() if not rows["is_key"][at + 1 : at + 3].any()]


def _unread_chunks(rows: np.ndarray, stream: VideoStream) -> list[int]:
    """The packets before which an AVI's own index lists a frame that was not found."""
    if len(stream.index_entries) <= len(rows):
        return []
    places = [entry.pos + _CHUNK_HEADER_BYTES for entry in stream.index_entries if entry.size > _REPEAT_BYTES]
    return np.searchsorted(rows["place"], np.setdiff1d(places, rows["place"])).tolist()


def _seconds(stamps: Indices, stream: VideoStream) -> Seconds:
    """From the first stamp, since a float cannot hold both a date and a fine step."""
    is_known = stamps != _NO_STAMP
    return np.where(is_known, (stamps - stamps[is_known.argmax()]) * float(stream.time_base or np.nan), np.nan)


def _gives_order(seconds: Seconds, reordering: int) -> bool:
    """Not if the clock restarts, or if a stream with B-frames was stamped in the order in which it is stored."""
    if _rises(seconds):
        return not reordering
    order = np.argsort(seconds)
    is_local = np.abs(order - np.arange(len(order))).max() <= _FARTHEST_REORDERING
    return bool(reordering and is_local and _rises(seconds[order]))


def _nominal_rate(stream: VideoStream) -> float:
    rates = stream.codec_context.framerate, stream.guessed_rate
    return next((float(rate) for rate in rates if rate and 1 / JUMP_SECONDS <= rate <= 240), 25)


def _rises(values: np.ndarray) -> bool:
    return bool((values[1:] > values[:-1]).all())
