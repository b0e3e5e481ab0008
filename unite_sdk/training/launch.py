"""Run one job in several processes on this machine. If one fails, all stop, with one message."""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from unite_sdk.common.allocator import keep_freed_memory
from unite_sdk.common.cores import CORES
from unite_sdk.errors import UniteError
from unite_sdk.training.distributed import RENDEZVOUS, quiet_unless_rank_zero

_START = "import sys; sys.path[:] = sys.argv[2:]; from unite_sdk.training.launch import work; work(sys.argv[1])"


def launch(job: Callable[[], object], count: int) -> None:
    """`job` is pickled, so the user's script is never run again."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "job").write_bytes(pickle.dumps(job))
        # Nothing needs to be reachable from outside the machine.
        loopback = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
        shared = loopback | {"OMP_NUM_THREADS": str(max(CORES // count, 1))} | os.environ
        shared |= {RENDEZVOUS: (folder / "store").as_uri(), "WORLD_SIZE": str(count), "LOCAL_WORLD_SIZE": str(count)}
        processes = [
            subprocess.Popen(
                [sys.executable, "-c", _START, name, *sys.path],
                stdin=subprocess.PIPE,
                env=shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
                start_new_session=True,  # Ctrl-C is the parent's to handle
            )
            for rank in range(count)
        ]
        try:
            while None in (statuses := [process.poll() for process in processes]) and not any(statuses):
                time.sleep(0.1)
            if any(statuses):
                time.sleep(0.5)  # the first to end may only be the victim of another's failure
                raise _failure(folder, [process.poll() for process in processes])
        finally:
            for process in processes:
                process.kill()
                process.communicate()


def work(name: str) -> None:
    def end_with_the_parent() -> None:
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=end_with_the_parent, daemon=True).start()
    keep_freed_memory()
    try:
        with quiet_unless_rank_zero():
            pickle.loads(Path(name, "job").read_bytes())()
    except Exception as error:
        failure = error if isinstance(error, UniteError) else RuntimeError(traceback.format_exc())
        Path(name, f"failure-{time.monotonic_ns():020}").write_bytes(pickle.dumps(failure))
        os._exit(1)  # a normal exit would wait for the others


def _failure(folder: Path, statuses: list[int | None]) -> Exception:
    for rank, status in enumerate(statuses):
        if status and status < 0:
            return UniteError(
                f"Training process {rank} was killed by signal {-status}, perhaps for lack of memory, "
                "so all were stopped. Repeat the command to resume."
            )
    failures = [pickle.loads(path.read_bytes()) for path in sorted(folder.glob("failure-*"))]
    explained = [failure for failure in failures if isinstance(failure, UniteError)]
    return [*explained, *failures, UniteError("A training process failed, so all were stopped.")][0]
