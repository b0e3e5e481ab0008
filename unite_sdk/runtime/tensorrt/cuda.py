"""The streams and memory that running an engine takes. The driver's interface is the same under CUDA 12 and 13."""

import ctypes
import math
import weakref
from typing import Any

import numpy as np
from cuda.bindings import driver

from unite_sdk.runtime.driver import cuda_failure


def checked(outcome: tuple[Any, ...]) -> Any:
    status, *values = outcome
    if status != driver.CUresult.CUDA_SUCCESS:
        raise cuda_failure(status.name)
    return values[0] if values else None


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
