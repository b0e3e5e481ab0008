"""Decode in helper processes, so that a decoder that hangs or crashes costs one video.

`multiprocessing` would either fork a process that holds CUDA, or import the user's script again.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from types import GeneratorType
from typing import Any, TypeVar

from unite_sdk.common.cores import CORES
from unite_sdk.errors import VideoError
from unite_sdk.video.identity import Video
from unite_sdk.video.lifetime import end_with, start_child

Item = TypeVar("Item")
Result = TypeVar("Result")

PATIENCE_SECONDS = 60.0
_SLOWEST_BYTES_PER_SECOND = 100_000
_TURN_SECONDS = 2.0
_START = "import sys; sys.path[:] = sys.argv[2:]; import av, numpy, unite_sdk.video.workers as w; w.serve()"
_time_limit: ContextVar[float | None] = ContextVar("time_limit", default=None)


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """For strangers' videos: each pass gets this long in all, and a slow one soon stops holding up the others."""
    token = _time_limit.set(seconds)
    try:
        yield
    finally:
        _time_limit.reset(token)


def isolated(function: Callable[..., Result], video: Video, *arguments: Any) -> Result:
    """`function(video, *arguments)`, run in a helper process. At most one call per core runs at a time."""
    pool = _pool(os.getpid())
    pool.turns.acquire()
    turn = threading.Lock()

    def end_turn() -> None:
        if turn.acquire(blocking=False):
            pool.turns.release()

    try:
        helper = pool.take()
        helper.send(function, video, *arguments)
        result = helper.receive(video, when_slow=end_turn)
        pool.put(helper)
    finally:
        end_turn()
    if isinstance(result, Exception):
        raise result
    return result


def isolated_stream(
    function: Callable[..., Iterator[Item]], source: object, *arguments: Any
) -> Generator[Item, None, None]:
    """The items of the generator `function(source, *arguments)`, made in a helper process as they are taken."""
    pool = _pool(os.getpid())
    helper, ended = pool.take(), False
    try:
        helper.send(function, source, *arguments)
        while not isinstance(item := helper.receive(source), Exception):
            yield item
        ended = True
        if not isinstance(item, StopIteration):
            raise item
    finally:
        (pool.put if ended else _Helper.stop)(helper)


def start_helper() -> None:
    """Let a helper import its libraries while the caller does something else."""
    pool = _pool(os.getpid())
    pool.put(pool.take())


def map_ahead(function: Callable[[Item], Result], items: Iterable[Item], threads: int = CORES) -> Iterator[Result]:
    """`map`, computed a bounded distance ahead of the consumer."""
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            while pending and (len(pending) > 2 * threads or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def serve() -> None:
    """A helper's whole life. It ends when the parent does, however the parent ends."""
    end_with(parent=int(sys.argv[1]))
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # nothing that a library prints may reach the pipe

    def answer(value: object) -> None:
        pickle.dump(value, answers, protocol=5)
        answers.flush()

    with suppress(EOFError, BrokenPipeError):
        while True:
            folder, function, arguments = pickle.load(sys.stdin.buffer)
            try:
                os.chdir(folder)
                result = function(*arguments)
                if isinstance(result, GeneratorType):
                    for item in result:
                        answer(item)
                    result = StopIteration()
            except Exception as error:
                result = error
            answer(result)
    os._exit(0)


class _Helper:
    def __init__(self) -> None:
        self.process = start_child(
            [sys.executable, "-c", _START, str(os.getpid()), *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is the parent's to handle
        )
        self.is_overdue = False
        self._waited = 0.0  # for the answers to the last request

    def send(self, function: Callable[..., object], *arguments: Any) -> None:
        assert self.process.stdin
        self._waited = 0.0
        with suppress(BrokenPipeError):  # `receive` reports it
            pickle.dump((Path.cwd(), function, arguments), self.process.stdin)
            self.process.stdin.flush()

    def receive(self, source: object, when_slow: Callable[[], None] = lambda: None) -> Any:
        assert self.process.stdout
        strict = _time_limit.get()
        limit = strict or PATIENCE_SECONDS + _size(source) / _SLOWEST_BYTES_PER_SECOND
        # Without a strict limit each answer gets its own time, since a live stream's never end.
        left = max(limit - self._waited, 0) if strict else limit
        answered = threading.Event()
        began = time.monotonic()

        def watch() -> None:
            first = min(_TURN_SECONDS, left) if strict else 0
            if strict and not answered.wait(first):
                when_slow()
            if not answered.wait(left - first):
                self.is_overdue = True
                self.process.kill()

        threading.Thread(target=watch, daemon=True).start()
        try:
            with suppress(EOFError, pickle.UnpicklingError):
                answer = pickle.load(self.process.stdout)
                self._waited += time.monotonic() - began
                if not strict or self._waited <= strict:
                    return answer
                self.is_overdue = True  # on a busy machine, the watch itself can be late
        finally:
            answered.set()
        self.stop()
        reason = f"hung or was too slow, and was stopped after {limit:.0f} s" if self.is_overdue else "crashed"
        raise VideoError(source, f"the decoder {reason}")

    def stop(self) -> None:
        self.process.kill()
        with suppress(ValueError):  # already stopped
            self.process.communicate()


class _Pool:
    def __init__(self) -> None:
        self.turns = threading.Semaphore(CORES)
        self._idle: queue.LifoQueue[_Helper] = queue.LifoQueue(2 * CORES)

    def take(self) -> _Helper:
        with suppress(queue.Empty):
            while (helper := self._idle.get_nowait()).is_overdue or helper.process.poll() is not None:
                helper.stop()
            return helper
        return _Helper()

    def put(self, helper: _Helper) -> None:
        try:
            self._idle.put_nowait(helper)
        except queue.Full:
            helper.stop()


@cache
def _pool(process_id: int) -> _Pool:
    """A forked process must start its own."""
    return _Pool()


def _size(source: object) -> int:
    try:
        return source.path.stat().st_size if isinstance(source, Video) else 0
    except OSError:
        return 0  # the decoder will say what is wrong
