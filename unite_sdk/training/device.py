"""Where training runs, and at what precision."""

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from importlib.util import find_spec

import torch

from unite_sdk.common.cores import CORES
from unite_sdk.runtime.cpu import native_precisions
from unite_sdk.runtime.devices import choose_device

_is_mixed = ContextVar("is_mixed", default=True)


def torch_device(name: str) -> torch.device:
    # PyTorch also counts GPUs that it cannot start.
    gpus = torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0
    device = torch.device(choose_device(name, gpus))
    if torch.get_num_threads() > CORES:  # PyTorch counts the host's cores, whatever a container's quota
        torch.set_num_threads(CORES)
    return device


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    precision = "bf16" if arithmetic(device) == torch.bfloat16 else "fp32"
    return f"the CPU ({torch.get_num_threads()} threads, {precision})"


def can_compile(device: torch.device) -> bool:
    """`torch.compile` needs Triton, a C compiler, and a GPU that Triton supports."""
    has_tools = find_spec("triton") and any(map(shutil.which, ("gcc", "clang")))
    return bool(device.type == "cuda" and has_tools and torch.cuda.get_device_capability(device) >= (8, 0))


@contextmanager
def training_precision(setting: str) -> Iterator[None]:
    """Within it, `autocast` follows a run's `precision` setting."""
    token = _is_mixed.set(setting != "fp32")
    try:
        yield
    finally:
        _is_mixed.reset(token)


def arithmetic(device: torch.device) -> torch.dtype:
    """bf16 where the device has units for it. Otherwise fp16 on a GPU, and FP32 on a CPU."""
    if not _is_mixed.get():
        return torch.float32
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device) >= (8, 0) else torch.float16
    return torch.bfloat16 if device.type == "cpu" and "bf16" in native_precisions() else torch.float32


def autocast(device: torch.device) -> AbstractContextManager[object]:
    if (dtype := arithmetic(device)) == torch.float32:
        return nullcontext()
    # On a CPU, rounding the weights is a large part of a step, so its passes share one rounding.
    return torch.autocast(device.type, dtype, cache_enabled=device.type == "cpu")
