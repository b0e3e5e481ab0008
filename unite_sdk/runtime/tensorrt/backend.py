"""Run an engine."""

import math
import queue
import threading
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from unite_sdk.errors import UniteError
from unite_sdk.runtime.backends.base import Backend, Probabilities, view_outputs
from unite_sdk.runtime.backends.providers import TENSORRT
from unite_sdk.runtime.driver import Gpu
from unite_sdk.runtime.manifest import ModelFolder
from unite_sdk.runtime.tensorrt.build import library, logger, require_support
from unite_sdk.runtime.tensorrt.store import open_engine
from unite_sdk.video.pixels import Pixels

if not find_spec("cuda") or not find_spec("cuda.bindings"):
    raise UniteError("TensorRT also needs CUDA's Python bindings. Install them with `pip install cuda-bindings`.")

from unite_sdk.runtime.tensorrt.cuda import Buffer, Stream


class TensorRtBackend(Backend):
    """One execution context, whose activations are the large cost, and two inputs to upload while it computes."""

    name = TENSORRT.name
    concurrency = 2
    path: Path

    def __init__(self, runtime: Any, engine: Any, gpu: Gpu, device: str, precision: str) -> None:
        self.device, self.precision = device, precision
        self._gpu = gpu
        self._context = engine.create_execution_context()
        self._owners = engine, runtime  # they must outlive the context
        if self._context is None:
            raise UniteError(
                f"{gpu.name} has less free memory than when its engine was built. "
                "Free some, or delete the folder `engines` to have a smaller one built."
            )
        largest = tuple(engine.get_tensor_profile_shape("views", 0)[-1])
        self.rows, self._views_a_row = largest[:2]
        self.batch = self.rows * self._views_a_row
        self._computing = threading.Lock()
        self._stream = Stream()
        self._context.set_input_shape("views", largest)
        self._outputs = {}
        for name in set(map(engine.get_tensor_name, range(engine.num_io_tensors))) - {"views"}:
            self._outputs[name] = Buffer(tuple(self._context.get_tensor_shape(name)), np.float32)
            self._context.set_tensor_address(name, int(self._outputs[name].device))
        self._inputs: queue.SimpleQueue[tuple[Buffer, Stream]] = queue.SimpleQueue()
        for _ in range(self.concurrency):
            self._inputs.put((Buffer((self.batch, *largest[2:]), np.uint8), Stream()))

    def __call__(self, views: Pixels) -> Probabilities:
        self._gpu.enter()
        pixels, upload = slot = self._inputs.get()
        try:
            pixels.array[: len(views)] = views
            pixels.upload(len(views), upload)
            upload.wait()
            with self._computing:
                return self._compute(pixels, len(views))
        finally:
            self._inputs.put(slot)

    def _compute(self, pixels: Buffer, count: int) -> Probabilities:
        rows = math.ceil(count / self._views_a_row)  # what fills the last row is computed and ignored
        self._context.set_input_shape("views", (rows, self._views_a_row, *pixels.array.shape[1:]))
        self._context.set_tensor_address("views", int(pixels.device))
        if not self._context.execute_async_v3(int(self._stream.handle)):
            raise UniteError("TensorRT failed to run the engine; its log is above. Use `--backend onnx`.")
        outputs = [self._outputs[name] for name in view_outputs(self._outputs)]
        for output in outputs:
            output.download(rows, self._stream)
        self._stream.wait()
        return np.hstack([output.array.reshape(self.batch, -1)[:count] for output in outputs])


def open_model(model: ModelFolder, device: str, precision: str, views_a_row: int = 1) -> TensorRtBackend:
    """We send batches of single views. Triton's clients send whole videos, which take an engine of their own."""
    gpu = Gpu(device)
    require_support(precision, gpu.name, gpu.capability)
    gpu.enter()

    def load(plan: bytes) -> TensorRtBackend | None:
        runtime = library().Runtime(logger())
        engine = runtime.deserialize_cuda_engine(plan)
        return None if engine is None else TensorRtBackend(runtime, engine, gpu, device, precision)

    backend, path = open_engine(model, precision, views_a_row, gpu, load)
    backend.path = path
    return backend
