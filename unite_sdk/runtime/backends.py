"""What a back end is, and which one to use."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from numpy.typing import NDArray

from unite_sdk.errors import UniteError, UsageError
from unite_sdk.progress import say
from unite_sdk.runtime.devices import choose_device, count_gpus
from unite_sdk.runtime.manifest import PRECISIONS, Manifest, ModelFolder, graph_name
from unite_sdk.video.pixels import Pixels

Probabilities = NDArray[np.float32]

# Fastest first. Each is loaded by name, since its library may be absent and is slow to import.
_BACKENDS = {
    "tensorrt": ("unite_sdk.runtime.tensorrt.backend", ("tensorrt", "tensorrt_rtx")),
    "onnx": ("unite_sdk.runtime.onnx_backend", ("onnxruntime",)),
    "torch": ("unite_sdk.models.backend", ("torch",)),
}
# Enough to keep the matrix units busy, and few enough to bound memory.
_TOKENS_A_BATCH = {"cpu": 2_500, "cuda": 40_000}
_MAX_BATCH = 96


class Backend:
    name = ""
    device = "cpu"
    precision = "fp32"
    batch = 1
    """The most views in one call."""
    lanes = 1
    """How many calls may run at once: with two, one's copy overlaps the other's compute."""

    def __call__(self, views: Pixels) -> Probabilities:
        """uint8 `[views, frames, size, size, channels]` to `[views, classes]`."""
        raise NotImplementedError

    def tune(self) -> None:
        """Slow preparation that only a long job repays."""


def batch_size(manifest: Manifest, device: str) -> int:
    sampling = manifest.sampling
    tokens = sampling.frames * (sampling.size // manifest.architecture.get("patch", 16)) ** 2
    return min(max(_TOKENS_A_BATCH[device.partition(":")[0]] // tokens, 1), _MAX_BATCH)


def installed_backends() -> list[str]:
    return [name for name, (_, libraries) in _BACKENDS.items() if any(map(find_spec, libraries))]


def require_tensorrt(device: str) -> None:
    if choose_device(device, count_gpus()) == "cpu":
        raise UniteError(
            "TensorRT needs a CUDA GPU, and none is in use. Copy the model folder to the device and run this there."
        )
    if "tensorrt" not in installed_backends():
        raise UniteError(
            "TensorRT is not installed. Use `pip install tensorrt`, or on a Jetson `--system-site-packages`."
        )


def open_backend(model: ModelFolder, name: str = "auto", device: str = "auto", precision: str = "auto") -> Backend:
    """`auto` takes the fastest that works. Only an `auto` device falls back to the CPU, and it says so."""
    if name not in {"auto", *_BACKENDS}:
        raise UsageError(f"Unknown back end {name!r}. Use auto, {', '.join(_BACKENDS)}.")
    if precision not in {"auto", *PRECISIONS}:
        raise UsageError(f"Unknown precision {precision!r}. Use auto, {', '.join(PRECISIONS)}.")
    if name == "tensorrt":
        require_tensorrt(device)
    elif name != "auto" and name not in installed_backends():
        raise UniteError("The torch back end needs PyTorch, which is not installed. Use `--backend onnx`.")

    chosen = choose_device(device, count_gpus())
    names = [name] if name != "auto" else installed_backends()
    if name == "auto" and "torch" in names and not model.has(graph_name("fp32")):
        names = ["torch"]
    places = [(each, chosen) for each in names] if chosen != "cpu" else []
    if chosen == "cpu" or device == "auto":
        places += [(each, "cpu") for each in names if each != "tensorrt"][:1]
    for each, place in places[:-1]:
        try:
            return _opener(each)(model, place, _precision(model, each, place, precision))
        except UniteError as error:
            say(f"Not using {each} on {place}: {error}")
    each, place = places[-1]
    return _opener(each)(model, place, _precision(model, each, place, precision))


def default_precision(model: ModelFolder, device: str) -> str:
    """FP16 on a GPU, once this model has passed its FP16 check."""
    return "fp16" if device != "cpu" and model.has(graph_name("fp16")) else "fp32"


def _opener(name: str) -> Callable[[ModelFolder, str, str], Backend]:
    return import_module(_BACKENDS[name][0]).open_model


def _precision(model: ModelFolder, name: str, device: str, asked: str) -> str:
    if asked == "auto":
        return default_precision(model, device)
    if asked in {"int8", "fp8"} and (name == "torch" or (name == "onnx" and device != "cpu")):
        raise UniteError(f"{asked} runs with TensorRT on a GPU, or with ONNX Runtime on the CPU.")
    if asked != "fp32" and name != "torch" and not model.has(graph_name(asked)):
        raise UniteError(f"{model.path} has no {asked} graph. Make one with `unite export --precision {asked}`.")
    return asked
