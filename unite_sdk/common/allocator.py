"""Tune the C allocator for training. Only our own processes do this: a host program's allocator is its own."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
_LARGEST_KEPT = 32 << 20


def keep_freed_memory() -> None:
    """glibc returns each step's tensors to the system and faults them in again, which is a tenth of a CPU's step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, _LARGEST_KEPT)
        libc.mallopt(_TRIM_THRESHOLD, -1)
