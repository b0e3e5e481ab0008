"""Choose a device without PyTorch."""

import re
from functools import cache

from unite_sdk.common.progress import say
from unite_sdk.errors import UniteError, UsageError
from unite_sdk.runtime.driver import count_gpus, start_up_fault


def choose_device(name: str, gpus: int | None = None) -> str:
    """`cpu` or `cuda:N`. A GPU that is missing or broken is an error if it was asked for, and never a silent CPU run.

    `gpus` is how many the caller's library can use, if that may be fewer than the driver has.
    """
    if name == "cpu":
        return "cpu"
    if not (match := re.fullmatch(r"auto|cuda(?::(\d+))?", name)):
        raise UsageError(f"Unknown device {name!r}. Use auto, cpu, cuda or cuda:N.")
    if gpus is None:
        gpus = count_gpus()
    if (index := int(match[1] or 0)) < gpus:
        return f"cuda:{index}"
    fault = None if gpus else _why_none()
    if name != "auto":
        reason = fault or f"{gpus} CUDA GPUs are usable. See what `unite doctor` finds."
        raise UniteError(f"There is no {name}: {reason} Or pass `--device cpu`.")
    if fault:
        _say_once(f"Using the CPU: {fault}")
    return "cpu"


def _why_none() -> str | None:
    if count_gpus():
        return "This PyTorch cannot use the GPU. Install a build of it for the CUDA that `unite doctor` names."
    return start_up_fault()


_say_once = cache(say)
