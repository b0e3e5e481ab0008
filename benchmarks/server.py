"""`unite serve` in a process of its own, on a free loopback port."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def serving(model: Path, *options: object, **environment: str) -> Iterator[tuple[str, subprocess.Popen[str]]]:
    """Yields the URL, once the server is ready, and the process."""
    command = [sys.executable, "-m", "unite_sdk", "serve", str(model), "--port", "0", *map(str, options)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        try:
            said = []
            for line in process.stderr or ():
                said.append(line)
                if line.startswith("Serving"):
                    yield line.split()[-1], process
                    return
            raise RuntimeError("".join(said))
        finally:
            process.terminate()
