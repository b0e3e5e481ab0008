"""The engines that turn views into probabilities."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from unite_sdk.errors import UniteError, UsageError
from unite_sdk.progress import say
from unite_sdk.runtime.devices import choose_device, count_gpus
from unite_sdk.runtime.manifest import ONNX, ModelFolder
from unite_sdk.video.pixels import Pixels
from unite_sdk.video.workers import CORES

Probabilities = NDArray[np.float32]


class Backend(Protocol):
    device: str

    def __call__(self, views: Pixels) -> Probabilities:
        """uint8 `[batch, views, frames, size, size, 3]` to `[batch, classes]`."""


def open_backend(model: ModelFolder, name: str, device: str) -> tuple[str, Backend]:
    """The back end and its name. `auto` is ONNX Runtime, unless the model has not been exported."""
    has_torch = find_spec("torch") is not None
    if name == "auto":
        name = "torch" if has_torch and not model.has(ONNX) else "onnx"
    if name == "onnx":
        return name, OnnxBackend(model.verified(ONNX), device, may_use_cpu=device == "auto")
    if name != "torch":
        raise UsageError(f"Unknown back end {name!r}. Use auto, onnx or torch.")
    if not has_torch:
        raise UniteError("The torch back end needs PyTorch, which is not installed. Use `--backend onnx`.")
    return name, import_module("unite_sdk.models.backend").TorchBackend.open(model, device)


class OnnxBackend:
    def __init__(self, path: Path, device: str, may_use_cpu: bool) -> None:
        import onnxruntime  # a fifth of a second that the torch back end need not pay

        self.device = choose_device(device, count_gpus())
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = CORES
        providers: list[object] = ["CPUExecutionProvider"]
        if self.device != "cpu":
            onnxruntime.preload_dlls()
            # TF32 would move probabilities by more than the export check allows.
            providers.insert(0, ("CUDAExecutionProvider", {"device_id": self.device[5:], "use_tf32": "0"}))
        self._session = onnxruntime.InferenceSession(str(path), options, providers)
        if self.device != "cpu" and self._session.get_providers()[0] != "CUDAExecutionProvider":
            problem = "ONNX Runtime could not start CUDA: it needs the CUDA and cuDNN versions it was built for"
            if not may_use_cpu:
                raise UniteError(f"{problem}. Install them, or pass `--backend torch` or `--device cpu`.")
            say(f"{problem}. It runs on the CPU instead.")
            self.device = "cpu"

    def __call__(self, views: Pixels) -> Probabilities:
        return self._session.run(["probabilities"], {"views": views})[0]
