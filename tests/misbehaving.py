"""Stand-ins for a decoder that crashes or hangs, run in real helper processes."""

import os
import signal
import time


def crash(video):
    os.kill(os.getpid(), signal.SIGKILL)


def hang(video):
    time.sleep(600)


def process_id(video):
    return os.getpid()
