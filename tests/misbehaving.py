"""Stand-ins for a decoder that crashes or hangs, run in real helper processes."""

import ctypes
import os
import signal
import time


def crash(video):
    os.kill(os.getpid(), signal.SIGKILL)


def hang(video):
    time.sleep(600)


def process_id(video):
    return os.getpid()


def seize(video):
    """Says its process id, and then never lets another thread run."""
    yield os.getpid()
    ctypes.PyDLL(None).sleep(60)


def dawdle(video, items, seconds):
    for item in range(items):
        time.sleep(seconds)
        yield item
