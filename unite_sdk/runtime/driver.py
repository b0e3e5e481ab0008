"""What the NVIDIA driver says of this machine's GPUs. It is asked directly, so no CUDA package need be installed."""

import ctypes
import sys
from functools import cache
from pathlib import Path

from unite_sdk.errors import UniteError

_NO_DEVICE = 100
_MULTIPROCESSORS, _IS_INTEGRATED, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 16, 18, 75, 76
_REMEDIES = {
    34: "Only CUDA's stub library was found. Install the NVIDIA driver, or start the container with `--gpus all`.",
    801: "On a Jetson, add this user to the groups `video` and `render`.",
    802: "Start the nvidia-fabricmanager service.",
    803: "The driver's library does not match its kernel module. Restart the machine.",
    804: "The container's CUDA is too new for the host's driver. Update the driver.",
}


def count_gpus() -> int:
    """The driver honours CUDA_VISIBLE_DEVICES. One that cannot start has none, and `start_up_fault` says why."""
    count = ctypes.c_int(0)
    if (driver := _driver()) and driver.cuInit(0) == 0:
        driver.cuDeviceGetCount(ctypes.byref(count))
    return count.value


def start_up_fault() -> str | None:
    """The cause and the remedy. To have no driver, or no GPU, is no fault."""
    if not (driver := _driver()) or (status := driver.cuInit(0)) in {0, _NO_DEVICE}:
        return None
    remedy = _REMEDIES.get(status, "Check that `nvidia-smi` works, and restart the machine.")
    return f"CUDA could not start ({_status_name(driver, status)}). {remedy}"


def cuda_version() -> tuple[int, int] | None:
    """The newest that the driver supports."""
    version = ctypes.c_int(0)
    if not (driver := _driver()) or driver.cuDriverGetVersion(ctypes.byref(version)):
        return None
    return version.value // 1000, version.value % 1000 // 10


class Gpu:
    """`device` is `cuda:N`."""

    def __init__(self, device: str) -> None:
        self._handle = ctypes.c_int()
        _call("cuInit", 0)
        _call("cuDeviceGet", ctypes.byref(self._handle), int(device.partition(":")[2]))
        name = ctypes.create_string_buffer(128)
        _call("cuDeviceGetName", name, len(name), self._handle)
        self.name = name.value.decode()
        self.capability = self._attribute(_CAPABILITY_MAJOR), self._attribute(_CAPABILITY_MINOR)
        self.is_integrated = bool(self._attribute(_IS_INTEGRATED))
        # Every Jetson Orin has the same name, but not the same number of multiprocessors.
        self.kind = f"{self.name} x{self._attribute(_MULTIPROCESSORS)}"
        self._context = ctypes.c_void_p()
        _call("cuDevicePrimaryCtxRetain", ctypes.byref(self._context), self._handle)

    def enter(self) -> None:
        """A context is current per thread."""
        _call("cuCtxSetCurrent", self._context)

    def memory(self) -> tuple[int, int]:
        """Free and total bytes. This thread keeps its context, which is how PyTorch knows its device."""
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        _call("cuCtxPushCurrent_v2", self._context)
        try:
            _call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
        finally:
            _call("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))
        if self.is_integrated:  # a Jetson's driver counts the file cache as taken, though Linux would give it up
            return 1024 * int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]), total.value
        return free.value, total.value

    def _attribute(self, number: int) -> int:
        value = ctypes.c_int()
        _call("cuDeviceGetAttribute", ctypes.byref(value), number, self._handle)
        return value.value


@cache
def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def _call(function: str, *arguments: object) -> None:
    if not (driver := _driver()):
        raise UniteError("There is no NVIDIA driver. Install one, or pass `--device cpu`.")
    if status := getattr(driver, function)(*arguments):
        raise cuda_failure(_status_name(driver, status))


def cuda_failure(status: str) -> UniteError:
    return UniteError(f"CUDA failed with {status}. Free GPU memory, or see what `unite doctor` finds.")


def _status_name(driver: ctypes.CDLL, status: int) -> str:
    name = ctypes.c_char_p()
    driver.cuGetErrorName(status, ctypes.byref(name))
    return name.value.decode() if name.value else f"error {status}"
