"""Adapt a video action recogniser to a new camera without new labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unite_sdk.common import telemetry
from unite_sdk.errors import UniteError

if TYPE_CHECKING:
    from unite_sdk.methods.handcentric.adapter import HandCentricAdapter
    from unite_sdk.methods.run import Run
    from unite_sdk.methods.unite.adapter import Adapter
    from unite_sdk.methods.unite.inspection import inspect
    from unite_sdk.methods.unite.labelling.labeller import Labeller
    from unite_sdk.runtime.predictor import Predictor

telemetry.opt_out()

__version__ = "0.4.0.dev0"
__all__ = ["Adapter", "HandCentricAdapter", "Labeller", "Predictor", "Run", "UniteError", "inspect"]

# Loaded on demand: `unite --help` must be instant, and `Predictor` must work without PyTorch.
_HOMES = {
    "Adapter": "methods.unite.adapter",
    "HandCentricAdapter": "methods.handcentric.adapter",
    "Labeller": "methods.unite.labelling.labeller",
    "Predictor": "runtime.predictor",
    "Run": "methods.run",
    "inspect": "methods.unite.inspection",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'unite_sdk' has no attribute {name!r}")
    return getattr(import_module(f"unite_sdk.{_HOMES[name]}"), name)
