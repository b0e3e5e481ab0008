"""Clocks that wait for the GPU, and one line of JSON per result."""

import json
import time
from collections.abc import Callable

import torch

from unite_sdk.runtime.backends.providers import OPENVINO

CPU_PRECISION = "bf16" if OPENVINO.is_installed and "bf16" in OPENVINO.precisions("cpu") else "fp32"
"""The fastest that needs no calibration."""


def now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The fastest."""
    times = []
    for _ in range(repeats):
        started = now()
        work()
        times.append(now() - started)
    return min(times)


def show(**row: object) -> None:
    rounded = {key: float(f"{value:.4g}") if isinstance(value, float) else value for key, value in row.items()}
    print(json.dumps(rounded), flush=True)
