"""OpenVINO, on the CPU or on Intel's integrated GPU."""

from pathlib import Path
from typing import Any

from unite_sdk.errors import UniteError
from unite_sdk.runtime.backends.base import Backend, Probabilities
from unite_sdk.runtime.backends.providers import OPENVINO
from unite_sdk.runtime.cpu import native_precisions
from unite_sdk.runtime.manifest import ModelFolder, graph_name
from unite_sdk.telemetry import import_openvino
from unite_sdk.video.pixels import Pixels
from unite_sdk.video.workers import CORES

openvino = import_openvino()


class OpenVinoBackend(Backend):
    name = OPENVINO.name

    def __init__(self, graph: Path, device: str, precision: str, batch: int) -> None:
        self.device, self.precision, self.batch = device, precision, batch
        core = openvino.Core()
        if device == "cpu":
            compiled = core.compile_model(graph, "CPU", _cpu_settings(precision))
        elif any(name.startswith("GPU") for name in core.available_devices):
            compiled = core.compile_model(graph, "GPU", {_ARITHMETIC: "f32" if precision == "fp32" else "f16"})
        else:
            raise UniteError("OpenVINO finds no Intel GPU. Install Intel's compute runtime, or pass `--device cpu`.")
        self._request = compiled.create_infer_request()

    def __call__(self, views: Pixels) -> Probabilities:
        return self._request.infer([views[None]])["view_probabilities"][0]


_ARITHMETIC = "INFERENCE_PRECISION_HINT"


def _cpu_settings(precision: str) -> dict[str, Any]:
    """Beside INT8 products, attention and the rest run in bf16 where they can."""
    in_bf16 = precision != "fp32" and "bf16" in native_precisions()
    return {_ARITHMETIC: "bf16" if in_bf16 else "f32", "INFERENCE_NUM_THREADS": CORES, "ENABLE_CPU_PINNING": False}


def open_model(model: ModelFolder, device: str, precision: str) -> OpenVinoBackend:
    name, batch = graph_name(precision), OPENVINO.batch_size(model.manifest, device)
    with model.verifying(name) as graph:
        return OpenVinoBackend(graph, device, precision, batch)
