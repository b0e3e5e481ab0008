"""Tie a child process's life to its parent's, however the parent ends and whatever the child is doing."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from typing import Any

_PR_SET_PDEATHSIG = 1
_POLL_SECONDS = 0.2


def start_child(command: list[str], **options: Any) -> subprocess.Popen[bytes]:
    """Linux takes the starting thread for the parent, so the child gets a thread that lasts as long as it does."""
    started: Future[subprocess.Popen[bytes]] = Future()

    def keep() -> None:
        try:
            started.set_result(subprocess.Popen(command, **options))
        except Exception as error:
            started.set_exception(error)
        else:
            started.result().wait()

    threading.Thread(target=keep, daemon=True).start()
    return started.result()


def end_with(parent: int) -> None:
    """Call this in a process that `start_child` started."""

    def poll() -> None:
        while os.getppid() == parent:
            time.sleep(_POLL_SECONDS)
        os._exit(0)

    if sys.platform == "linux":
        # The kernel's signal also stops a library call that never lets another thread run.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(0)
    elif os.name == "posix":
        threading.Thread(target=poll, daemon=True).start()
