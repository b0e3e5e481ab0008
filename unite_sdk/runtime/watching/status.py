"""How the watching of one source is going."""

import time
from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Status:
    """Its source's threads write it, and any thread may read it. Moments are on `time.monotonic`'s clock."""

    name: str
    events: Counter[str] = field(default_factory=Counter)
    suppressed: int = 0
    """Actions that no rule accepted."""
    watched: float = 0.0
    """Seconds."""
    progress: float = 0.0
    """The share of a recording that has been read."""
    has_failed: bool = False

    is_live: bool = False
    is_connected: bool = False
    last_frame: float | None = None
    """When a frame last came."""
    last_look: float | None = None
    """When the model last took one."""
    lag: float = 0.0
    """How old that frame was."""
    dropped: int = 0
    outages: int = 0
    unwatched: float = 0.0
    """The seconds of the outages that have ended."""

    def is_watched(self, patience: float) -> bool:
        """False for a hung camera, and for a hung model."""
        return self.is_connected and self.last_look is not None and time.monotonic() - self.last_look < patience
