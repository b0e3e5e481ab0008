"""Which outlets a watcher has. `unite --help` reads the defaults, so this imports next to nothing."""

from dataclasses import dataclass, field
from os import PathLike


@dataclass(frozen=True)
class OutletSettings:
    """The flags of `unite watch`, by the same names."""

    webhook: str | None = field(default=None, repr=False)
    mqtt: str | None = field(default=None, repr=False)
    snapshots: str | PathLike[str] | None = None
    snapshots_mb: float = 2000
    metrics_port: int | None = None
    metrics_host: str = "127.0.0.1"
    api_key: str | None = field(default=None, repr=False)
    ca_file: str | PathLike[str] | None = None
