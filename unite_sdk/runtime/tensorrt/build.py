"""Build an engine. Precision is in the graph and the network is strongly typed, the one way that all versions share."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from unite_sdk.common.files import replacing
from unite_sdk.errors import UniteError
from unite_sdk.runtime.backends.providers import TENSORRT
from unite_sdk.runtime.manifest import Manifest

SINGLE_VIEWS_PROFILE = 1
_OLDEST = 10, 3
_CAPABILITY_NEEDED = {"int8": (7, 2), "fp8": (8, 9)}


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


def videos_per_batch(manifest: Manifest) -> int:
    return max(TENSORRT.batch_size(manifest, "cuda") // len(manifest.sampling.grid()), 1)


def build_engine(graph: Path, manifest: Manifest, timing_cache: Path) -> bytes:
    """Profile 0 takes batches of whole videos, as Triton sends them. Profile 1 takes batches of single views."""
    tensorrt = library()
    builder = tensorrt.Builder(logger())
    network = builder.create_network(1 << int(tensorrt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = tensorrt.OnnxParser(network, logger())
    if not parser.parse_from_file(str(graph)):
        raise UniteError(f"TensorRT cannot read {graph}: {parser.get_error(0)}. Use `--backend onnx`.")

    config = builder.create_builder_config()
    config.profiling_verbosity = tensorrt.ProfilingVerbosity.DETAILED  # lets a profiler name the kernels
    whole_videos = videos_per_batch(manifest), len(manifest.sampling.grid())
    single_views = TENSORRT.batch_size(manifest, "cuda"), 1
    for largest in whole_videos, single_views:
        profile, shape = builder.create_optimization_profile(), manifest.view_shape
        profile.set_shape("views", (1, 1, *shape), (*largest, *shape), (*largest, *shape))
        config.add_optimization_profile(profile)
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
    return bytes(engine)
