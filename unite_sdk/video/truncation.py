"""Tell a file that was cut short from one that is merely short, by the byte counts in its own header.

Frame counts and durations are no evidence: intact files often overstate them.
"""

from pathlib import Path

from av.video.stream import VideoStream

_MATROSKA_SEGMENT = bytes.fromhex("18538067")
_UNKNOWN_RIFF_SIZE = 0xFFFFFFFF


def is_cut_short(path: Path, kind: str, stream: VideoStream) -> bool:
    return _promised_bytes(path, kind, stream) > path.stat().st_size


def _promised_bytes(path: Path, kind: str, stream: VideoStream) -> int:
    """0 where the format, or a recorder that streamed the file out, promises nothing."""
    if kind == "mov" and (count := len(stream.index_entries)):
        last = stream.index_entries[count - 1]
        return last.pos + last.size
    with path.open("rb") as file:
        head = file.read(256)
    if kind == "avi" and (size := int.from_bytes(head[4:8], "little")) != _UNKNOWN_RIFF_SIZE:
        return size
    if kind == "matroska" and (field := head.partition(_MATROSKA_SEGMENT)[2]):
        # The first set bit gives the field's length, and all ones mean "unknown".
        length = 9 - field[0].bit_length()
        unknown = (1 << 7 * length) - 1
        size = int.from_bytes(field[:length], "big") & unknown
        return 0 if size == unknown else size
    return 0
