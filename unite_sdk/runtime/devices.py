"""Choose a device without PyTorch."""

import ctypes
import re
import sys

from unite_sdk.errors import UniteError, UsageError


def count_gpus() -> int:
    """Asks the NVIDIA driver, which honours CUDA_VISIBLE_DEVICES."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int(0)
    if driver.cuInit(0) == 0:
        driver.cuDeviceGetCount(ctypes.byref(count))
    return count.value


def choose_device(name: str, gpus: int) -> str:
    """`cpu` or `cuda:N`. Asking for a GPU that is not there is an error, never a silent CPU run."""
    if name == "cpu" or (name == "auto" and not gpus):
        return "cpu"
    if not (match := re.fullmatch(r"auto|cuda(?::(\d+))?", name)):
        raise UsageError(f"Unknown device {name!r}. Use auto, cpu, cuda or cuda:N.")
    if (index := int(match[1] or 0)) >= gpus:
        raise UniteError(f"There is no {name}: {gpus} CUDA GPUs are usable. Check the driver, or pass `--device cpu`.")
    return f"cuda:{index}"
