"""A run's files, and its record of where the videos were, which is what tells a run from any other folder."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from unite_sdk.common.files import write_text

DATA = "data.json"
CONFIG = "config.yaml"
CHECKPOINTS = "checkpoints"
REPORT = "report.json"
"""Written last, so it marks the run as finished."""
Places = Mapping[str, Path | Sequence[Path] | None]
_MAX_BYTES = 1 << 20  # someone else's file of this name may be a whole data set


def read_inputs(run: Path) -> dict[str, Any]:
    """The `fingerprint` and the places, each a path or a list of paths. Empty if the file is not a run's."""
    try:
        with (run / DATA).open("rb") as file:
            inputs = json.loads(file.read(_MAX_BYTES))
    except (OSError, ValueError, RecursionError):
        return {}
    return inputs if _is_record(inputs) else {}


def write_inputs(run: Path, places: Places, fingerprint: str) -> None:
    inputs = {name: _absolute(place) for name, place in places.items() if place}
    write_text(run / DATA, json.dumps(inputs | {"fingerprint": fingerprint}, indent=2) + "\n")


def _absolute(place: Path | Sequence[Path]) -> str | list[str]:
    if isinstance(place, Path):
        return str(place.resolve())
    return [str(path.resolve()) for path in place]


def _is_record(inputs: object) -> bool:
    return (
        isinstance(inputs, dict)
        and re.fullmatch("[0-9a-f]{64}", str(inputs.get("fingerprint"))) is not None
        and isinstance(inputs.get("target"), str)
        and all(isinstance(place, str | list) for place in inputs.values())
    )


def fingerprint_of(*content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
