"""Where training runs, and at what precision."""

import shutil
from contextlib import AbstractContextManager
from importlib.util import find_spec

import torch

from unite_sdk.errors import UniteError
from unite_sdk.runtime.devices import choose_device


def torch_device(name: str) -> torch.device:
    device = torch.device(choose_device(name, torch.cuda.device_count()))
    if device.type == "cuda" and not torch.cuda.is_available():
        raise UniteError("PyTorch sees a GPU but cannot use it. Update the NVIDIA driver, or pass `--device cpu`.")
    return device


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"the CPU ({torch.get_num_threads()} threads)"


def can_compile(device: torch.device) -> bool:
    """`torch.compile` needs Triton, a C compiler, and a GPU that Triton supports."""
    has_tools = find_spec("triton") and any(map(shutil.which, ("gcc", "clang")))
    return bool(device.type == "cuda" and has_tools and torch.cuda.get_device_capability(device) >= (8, 0))


def autocast(device: torch.device) -> AbstractContextManager[object]:
    """bf16 on Ampere and later, fp16 on older GPUs, and FP32 on a CPU."""
    if device.type != "cuda":
        return torch.autocast("cpu", enabled=False)
    has_bf16 = torch.cuda.get_device_capability(device) >= (8, 0)
    # Weights cached by a pass without gradients, such as pseudo-labelling, would get none in the next pass.
    return torch.autocast("cuda", torch.bfloat16 if has_bf16 else torch.float16, cache_enabled=False)
