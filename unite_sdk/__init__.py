"""Adapt a video action recogniser to a new camera without new labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unite_sdk import telemetry
from unite_sdk.errors import UniteError

if TYPE_CHECKING:
    from unite_sdk.adapter import Adapter
    from unite_sdk.handcentric.adapter import HandCentricAdapter
    from unite_sdk.inspection import inspect
    from unite_sdk.run import Run
    from unite_sdk.runtime.predictor import Predictor

telemetry.opt_out()

__version__ = "0.4.0.dev0"
__all__ = ["Adapter", "HandCentricAdapter", "Predictor", "Run", "UniteError", "inspect"]

# Loaded on demand: `unite --help` must be instant, and `Predictor` must work without PyTorch.
_HOMES = {
    "Adapter": "adapter",
    "HandCentricAdapter": "handcentric.adapter",
    "Predictor": "runtime.predictor",
    "Run": "run",
    "inspect": "inspection",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'unite_sdk' has no attribute {name!r}")
    return getattr(import_module(f"unite_sdk.{_HOMES[name]}"), name)
