"""Keep the libraries that we build on from reporting usage or storing a device id. A user's own setting wins."""

import os
import sys
from importlib import import_module
from types import ModuleType

_OPT_OUTS = ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY")


def opt_out() -> None:
    """ONNX Runtime and the Hugging Face client each read their variable once, on import."""
    for name in _OPT_OUTS:
        os.environ.setdefault(name, "1")


def import_openvino() -> ModuleType:
    """OpenVINO reports its own import and has no such variable, but uses a stub if its telemetry package is missing."""
    if "openvino_telemetry" in sys.modules:
        return import_module("openvino")
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    try:
        return import_module("openvino")
    finally:
        del sys.modules["openvino_telemetry"]
