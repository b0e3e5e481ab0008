"""Tell a file that was cut short from one that is merely short, by the byte counts in its own header.

Frame counts and durations are no evidence: intact files often overstate them.
"""

from pathlib import Path

from av.video.stream import VideoStream

_MATROSKA_SEGMENT = bytes.fromhex("18538067")
_UNKNOWN_RIFF_SIZE = 0xFFFFFFFF


def share_present(path: Path, kind: str, stream: VideoStream, packets: int) -> float:
    """1 for a whole file, and less for one that ends after only so many `packets`."""
    size, promised = path.stat().st_size, _promised_bytes(path, kind, stream)
    if promised <= size:
        return 1
    return min(packets / len(stream.index_entries), size / promised) if kind == "mov" else size / promised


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
