"""The few CUDA driver calls that running an engine takes. The driver's interface is the same under CUDA 12 and 13."""

import ctypes
import math
import weakref
from typing import Any

import numpy as np
from cuda.bindings import driver

from unite_sdk.errors import UniteError


def checked(outcome: tuple[Any, ...]) -> Any:
    status, *values = outcome
    if status != driver.CUresult.CUDA_SUCCESS:
        raise UniteError(f"CUDA failed with {status.name}. Free GPU memory, or use `--backend onnx`.")
    return values[0] if values else None


class Gpu:
    def __init__(self, index: int) -> None:
        checked(driver.cuInit(0))
        device, attributes = checked(driver.cuDeviceGet(index)), driver.CUdevice_attribute
        self.name = checked(driver.cuDeviceGetName(128, device)).partition(b"\0")[0].decode()
        self.capability = (
            checked(driver.cuDeviceGetAttribute(attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)),
            checked(driver.cuDeviceGetAttribute(attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)),
        )
        # Every Jetson Orin has the same name, but not the same number of multiprocessors.
        processors = checked(driver.cuDeviceGetAttribute(attributes.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device))
        self.kind = f"{self.name} x{processors}"
        self._context = checked(driver.cuDevicePrimaryCtxRetain(device))
        self.enter()

    def enter(self) -> None:
        """A context is current per thread."""
        checked(driver.cuCtxSetCurrent(self._context))

    def used_bytes(self) -> int:
        _, free, total = driver.cuMemGetInfo()
        return total - free


class Stream:
    def __init__(self) -> None:
        self.handle = checked(driver.cuStreamCreate(int(driver.CUstream_flags.CU_STREAM_NON_BLOCKING)))
        weakref.finalize(self, driver.cuStreamDestroy, self.handle)

    def wait(self) -> None:
        checked(driver.cuStreamSynchronize(self.handle))


class Buffer:
    """A pinned array, and its twin on the device."""

    def __init__(self, shape: tuple[int, ...], dtype: type) -> None:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        self._host, self.device = checked(driver.cuMemAllocHost(size)), checked(driver.cuMemAlloc(size))
        self.array: np.ndarray = (
            np.ctypeslib.as_array((ctypes.c_ubyte * size).from_address(self._host)).view(dtype).reshape(shape)
        )
        weakref.finalize(self, driver.cuMemFreeHost, self._host)
        weakref.finalize(self, driver.cuMemFree, self.device)

    def upload(self, rows: int, stream: Stream) -> None:
        checked(driver.cuMemcpyHtoDAsync(self.device, self._host, self.array[:rows].nbytes, stream.handle))

    def download(self, rows: int, stream: Stream) -> None:
        checked(driver.cuMemcpyDtoHAsync(self._host, self.device, self.array[:rows].nbytes, stream.handle))
