"""Build an engine. Precision is in the graph and the network is strongly typed, the one way that all versions share."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from unite_sdk.common.files import replacing
from unite_sdk.common.progress import say
from unite_sdk.errors import UniteError
from unite_sdk.runtime.backends.providers import TENSORRT
from unite_sdk.runtime.backends.sizing import activation_bytes
from unite_sdk.runtime.manifest import Manifest

_OLDEST = 10, 3
_CAPABILITY_NEEDED = {"int8": (7, 2), "fp8": (8, 9)}
_FUSED_ATTENTION = b"_gemm_mha"  # in the kernel's name


class Profile(NamedTuple):
    """An engine's largest input, and the most that its kernels may take as scratch memory."""

    rows: int
    views: int
    workspace_bytes: int

    @classmethod
    def fitting(cls, manifest: Manifest, precision: str, views: int, free_bytes: int) -> "Profile":
        rows = max(TENSORRT.gpu_batch_size(manifest, precision, free_bytes) // views, 1)
        return cls(rows, views, max(free_bytes // 2, rows * views * activation_bytes(manifest, precision)))


@cache
def library() -> ModuleType:
    tensorrt = import_module("tensorrt" if find_spec("tensorrt") else "tensorrt_rtx")
    if tensorrt.__name__ == "tensorrt" and tuple(map(int, tensorrt.__version__.split(".")[:2])) < _OLDEST:
        raise UniteError(f"TensorRT {tensorrt.__version__} is too old. Install 10.3 (JetPack 6.1) or later.")
    return tensorrt


@cache
def logger() -> Any:
    """TensorRT keeps the first that it is given for the life of the process."""
    return library().Logger(library().Logger.ERROR)


def require_support(precision: str, gpu: str, capability: tuple[int, int]) -> None:
    if capability < (needed := _CAPABILITY_NEEDED.get(precision, (0, 0))):
        raise UniteError(f"{gpu} has no {precision}: that needs compute capability {needed[0]}.{needed[1]}. Use fp16.")


def build_engine(graph: Path, manifest: Manifest, precision: str, profile: Profile, timing_cache: Path) -> bytes:
    tensorrt = library()
    builder = tensorrt.Builder(logger())
    network = builder.create_network(1 << int(tensorrt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = tensorrt.OnnxParser(network, logger())
    if not parser.parse_from_file(str(graph)):
        raise UniteError(f"TensorRT cannot read {graph}: {parser.get_error(0)}. Use `--backend onnx`.")

    config = builder.create_builder_config()
    config.profiling_verbosity = tensorrt.ProfilingVerbosity.DETAILED  # keeps the kernels' names
    config.clear_flag(tensorrt.BuilderFlag.TF32)  # it would move FP32 probabilities by more than an export's check
    config.set_memory_pool_limit(tensorrt.MemoryPoolType.WORKSPACE, profile.workspace_bytes)
    shapes = builder.create_optimization_profile()
    largest = profile.rows, profile.views, *manifest.view_shape
    shapes.set_shape("views", (1, 1, *manifest.view_shape), largest, largest)
    config.add_optimization_profile(shapes)
    timings = config.create_timing_cache(timing_cache.read_bytes() if timing_cache.exists() else b"")
    if timings is None or not config.set_timing_cache(timings, False):  # a damaged one only costs time
        timings = config.create_timing_cache(b"")
        config.set_timing_cache(timings, False)

    engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise UniteError(
            f"TensorRT could not build {graph}; its log is above. Free GPU memory, or use `--backend onnx`."
        )
    with replacing(timing_cache, durable=False) as scratch:
        scratch.write_bytes(timings.serialize())
    plan = bytes(engine)
    if precision != "fp32" and _FUSED_ATTENTION not in plan:
        say(
            f"TensorRT {tensorrt.__version__} did not fuse this engine's attention, so it is slower than it could be. "
            "A later TensorRT may; `unite bench` compares the back ends."
        )
    return plan
