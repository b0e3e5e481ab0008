"""What watching reports."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from unite_sdk.video.areas import Box


@dataclass(frozen=True)
class Segment:
    """Times are seconds from the start of the file, or of watching."""

    source: str
    start: float
    end: float | None
    label: str | None
    """None where nothing is happening, or nothing is confident."""
    confidence: float
    kind: Literal["segment", "start", "outage", "error"] = "segment"
    """A live source also reports each action's `start`, and an `outage` for all time that nobody watched."""
    time: str | None = None
    """A live source's wall-clock time at `start`."""
    reported: float | None = None
    """When an action's start was known: `start` plus the delay."""
    dropped: int = 0
    """Sampled frames that a live source has lost so far because this machine was too slow."""
    error: str | None = None
    warning: str | None = None
    """On a file's last segment: what part of the file could not be read."""
    box: Box | None = None
    """Where the action was, so far. None for the whole picture."""
    region: int = 0
    """Tells apart a source's actions that are under way at once. An action's `start` and `segment` share it."""
    id: str | None = None
    """The same in an action's `start` and `segment`, and in an outage's two records."""
    model: str | None = None
    """The start of the SHA-256 of the model's weights."""
    picture: str | None = None
    clip: str | None = None
    """Where an action's snapshots go. They are written after it is reported."""

    def to_dict(self) -> dict[str, Any]:
        if self.kind == "error":
            return {"source": self.source, "error": self.error}
        names = ["source", "start", "end", "label", "confidence", "box"]
        if self.time is not None:
            names += ["kind", "time", "dropped"]
        optional = "error", "warning", "id", "model", "picture", "clip"
        names += [name for name in optional if getattr(self, name) is not None]
        return {name: value for name, value in asdict(self).items() if name in names}
