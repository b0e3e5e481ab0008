"""What a server accepts."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    upload_mb: float = 200
    megapixels: float = 9
    """4K fits."""
    video_seconds: float = 300
    decode_seconds: float = 30
    """For the whole of each pass over an upload, without the model's own time."""
    stall_seconds: float = 15
    """How long an upload may send nothing. The whole of it gets twenty times that."""
    queue: int = 32
    """Requests that may be waiting for the model or using it."""
