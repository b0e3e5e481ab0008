"""OpenVINO, on the CPU or on Intel's integrated GPU."""

import queue
from pathlib import Path
from typing import Any

import numpy as np

from unite_sdk.common.cores import CORES
from unite_sdk.common.telemetry import import_openvino
from unite_sdk.errors import UniteError
from unite_sdk.runtime.backends.base import Backend, Probabilities, view_outputs
from unite_sdk.runtime.backends.providers import OPENVINO
from unite_sdk.runtime.cpu import native_precisions
from unite_sdk.runtime.manifest import ModelFolder, graph_name
from unite_sdk.video.pixels import Pixels

openvino = import_openvino()
# The first read of a tensor sets up OpenVINO's NumPy types, and deadlocks if two threads do that at once.
_ = openvino.Tensor(openvino.Type.u8, [1]).data

_ARITHMETIC = "INFERENCE_PRECISION_HINT"
_STREAMS = min(CORES, 2)  # halves of a CPU that take their own views never wait for each other: a tenth faster


class OpenVinoBackend(Backend):
    name = OPENVINO.name
    concurrency = 2

    def __init__(self, graph: Path, device: str, precision: str, batch: int) -> None:
        self.device, self.precision, self.batch = device, precision, batch
        compiled = _compile(graph, device, precision)
        self._outputs = view_outputs({name for output in compiled.outputs for name in output.names})
        self._idle: queue.SimpleQueue[list[Any]] = queue.SimpleQueue()
        for _ in range(self.concurrency):
            self._idle.put([compiled.create_infer_request() for _ in range(_STREAMS)])

    def __call__(self, views: Pixels) -> Probabilities:
        requests = self._idle.get()
        try:
            running = requests[: len(views)]
            for request, part in zip(running, np.array_split(views, len(running)), strict=True):
                request.start_async([part[None]])
            for request in running:
                request.wait()
            return np.block([[request.get_tensor(name).data[0] for name in self._outputs] for request in running])
        finally:
            self._idle.put(requests)


def _compile(graph: Path, device: str, precision: str) -> Any:
    core = openvino.Core()
    if device == "cpu":
        # Beside INT8 products, attention and the rest run in bf16 where they can.
        in_bf16 = precision != "fp32" and "bf16" in native_precisions()
        threads = {"NUM_STREAMS": _STREAMS, "INFERENCE_NUM_THREADS": CORES, "ENABLE_CPU_PINNING": False}
        return core.compile_model(graph, "CPU", threads | {_ARITHMETIC: "bf16" if in_bf16 else "f32"})
    if not any(name.startswith("GPU") for name in core.available_devices):
        raise UniteError("OpenVINO finds no Intel GPU. Install Intel's compute runtime, or pass `--device cpu`.")
    return core.compile_model(graph, "GPU", {_ARITHMETIC: "f32" if precision == "fp32" else "f16"})


def open_model(model: ModelFolder, device: str, precision: str) -> OpenVinoBackend:
    name, batch = graph_name(precision), OPENVINO.batch_size(model.manifest, device)
    with model.verifying(name) as graph:
        return OpenVinoBackend(graph, device, precision, batch)
