"""Decode in helper processes, so that a decoder that hangs or crashes costs one video.

`multiprocessing` would either fork a process that holds CUDA, or import the user's script again.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from unite_sdk.errors import VideoError
from unite_sdk.video.identity import Video

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
PATIENCE_SECONDS = 60.0
_SLOWEST_BYTES_PER_SECOND = 100_000
_START = "import sys; sys.path[:] = sys.argv[1:]; from unite_sdk.video.workers import serve; serve()"
_idle: dict[int, queue.LifoQueue[subprocess.Popen[bytes]]] = {}  # by process id: a fork must start its own


def isolated(function: Callable[..., Result], video: Video, *arguments: Any) -> Result:
    """`function(video, *arguments)`, run in a helper process."""
    idle = _idle.setdefault(os.getpid(), queue.LifoQueue())
    worker = _take(idle)
    assert worker.stdin and worker.stdout
    limit = PATIENCE_SECONDS + _size(video) / _SLOWEST_BYTES_PER_SECOND
    watchdog = threading.Timer(limit, worker.kill)
    watchdog.daemon = True
    watchdog.start()
    try:
        pickle.dump((Path.cwd(), function, (video, *arguments)), worker.stdin)
        worker.stdin.flush()
        result = pickle.load(worker.stdout)
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
        worker.kill()
        watchdog.join(0.05)
        worker.communicate()
        reason = "crashed" if watchdog.is_alive() else f"hung, and was stopped after {limit:.0f} s"
        raise VideoError(video, f"the decoder {reason}") from None
    finally:
        watchdog.cancel()
    idle.put(worker)
    if isinstance(result, Exception):
        raise result
    return result


def map_ahead(function: Callable[[Item], Result], items: Iterable[Item], threads: int = CORES) -> Iterator[Result]:
    """`map`, computed a bounded distance ahead of the consumer."""
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def serve() -> None:
    """A helper's whole life. It ends when the parent does, however the parent ends."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # nothing that a library prints may reach the pipe
    with suppress(EOFError, BrokenPipeError):
        while True:
            folder, function, arguments = pickle.load(sys.stdin.buffer)
            try:
                os.chdir(folder)
                result = function(*arguments)
            except Exception as error:
                result = error
            pickle.dump(result, answers, protocol=5)
            answers.flush()
    os._exit(0)


def _take(idle: queue.LifoQueue[subprocess.Popen[bytes]]) -> subprocess.Popen[bytes]:
    with suppress(queue.Empty):
        while (worker := idle.get_nowait()).poll() is not None:
            worker.communicate()
        return worker
    return subprocess.Popen(
        [sys.executable, "-c", _START, *sys.path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        start_new_session=True,  # Ctrl-C is the parent's to handle
    )


def _size(video: Video) -> int:
    try:
        return video.path.stat().st_size
    except OSError:
        return 0  # the decoder will say what is wrong
