"""The frame cache's files. `unite cache` needs nothing else, so it starts at once."""

import os
from contextlib import suppress
from pathlib import Path

from unite_sdk.common.files import cache_folder

SUFFIX = ".frames"


def cache_entries() -> dict[Path, os.stat_result]:
    """Only files that we named, in case the folder is shared with something else."""
    entries = {}
    for path in (cache_folder() / "frames").glob(f"{'[0-9a-f]' * 32}{SUFFIX}*"):
        with suppress(FileNotFoundError):  # another run may have just evicted it
            entries[path] = path.stat()
    return entries
