"""Run an engine. No test can execute this file or `cuda.py` without a GPU."""

import queue
import threading
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from unite_sdk.errors import UniteError
from unite_sdk.runtime.backends.base import Backend, Probabilities
from unite_sdk.runtime.backends.providers import TENSORRT
from unite_sdk.runtime.manifest import Manifest, ModelFolder
from unite_sdk.runtime.tensorrt.build import SINGLE_VIEWS_PROFILE, library, logger, require_support
from unite_sdk.runtime.tensorrt.store import open_engine
from unite_sdk.video.pixels import Pixels

if not find_spec("cuda") or not find_spec("cuda.bindings"):
    raise UniteError("TensorRT also needs CUDA's Python bindings. Install them with `pip install cuda-bindings`.")

from unite_sdk.runtime.tensorrt.cuda import Buffer, Gpu, Stream


class TensorRtBackend(Backend):
    """One execution context, whose activations are the large cost, and two inputs to upload while it computes."""

    name = TENSORRT.name
    concurrency = 2
    path: Path

    def __init__(self, runtime: Any, engine: Any, gpu: Gpu, manifest: Manifest, device: str, precision: str) -> None:
        self.device, self.precision, self.batch = device, precision, TENSORRT.batch_size(manifest, device)
        self._gpu, self._context, self._computing = gpu, engine.create_execution_context(), threading.Lock()
        self._owners = engine, runtime  # they must outlive the context
        if self._context is None:
            raise UniteError(f"{gpu.name} has too little free memory for this engine. Free some, or train `edge`.")
        self._stream = Stream()
        self._context.set_optimization_profile_async(SINGLE_VIEWS_PROFILE, int(self._stream.handle))
        self._outputs = {
            name: Buffer((self.batch, len(manifest.classes)), np.float32)
            for name in ("probabilities", "view_probabilities")
        }
        for name, buffer in self._outputs.items():
            self._context.set_tensor_address(name, int(buffer.device))
        self._inputs: queue.SimpleQueue[tuple[Buffer, Stream]] = queue.SimpleQueue()
        for _ in range(self.concurrency):
            self._inputs.put((Buffer((self.batch, *manifest.view_shape), np.uint8), Stream()))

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
        self._context.set_input_shape("views", (count, 1, *pixels.array.shape[1:]))
        self._context.set_tensor_address("views", int(pixels.device))
        if not self._context.execute_async_v3(int(self._stream.handle)):
            raise UniteError("TensorRT failed to run the engine; its log is above. Use `--backend onnx`.")
        answers = self._outputs["probabilities"]
        answers.download(count, self._stream)
        self._stream.wait()
        return answers.array[:count].copy()


def open_model(model: ModelFolder, device: str, precision: str) -> TensorRtBackend:
    gpu = Gpu(int(device[5:]))
    require_support(precision, gpu.name, gpu.capability)

    def load(plan: bytes) -> TensorRtBackend | None:
        runtime = library().Runtime(logger())
        engine = runtime.deserialize_cuda_engine(plan)
        return None if engine is None else TensorRtBackend(runtime, engine, gpu, model.manifest, device, precision)

    backend, path = open_engine(model, precision, gpu.kind, load)
    backend.path = path
    return backend
