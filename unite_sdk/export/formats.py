"""`unite export`: make what a format needs, reusing what the model folder already holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from unite_sdk.common.progress import say
from unite_sdk.datasets.boxes import VideoBoxes
from unite_sdk.errors import UniteError, UsageError
from unite_sdk.export.engine import export_engine, require_tensorrt
from unite_sdk.export.folder import copy_model, exclusively, require_empty
from unite_sdk.export.triton import write_engine_repository, write_graph_repository
from unite_sdk.runtime.manifest import SERVED_NAME, ModelFolder, graph_name
from unite_sdk.video.identity import Video


@dataclass(frozen=True)
class CheckVideos:
    target: Sequence[Video]
    boxes: VideoBoxes | None
    find_source: Callable[[], Sequence[Video]]


def export(
    model: ModelFolder, format: str, precision: str, triton_backend: str, out: Path, videos: CheckVideos, device: str
) -> Path:
    manifest = model.manifest
    needs_engine = "tensorrt" in {format, triton_backend if format == "triton" else None}
    if precision == "bf16" and format != "onnx":
        raise UsageError(f"bf16 is for CPUs, and has no {format} export. Use fp16.")
    if needs_engine:
        require_tensorrt(device)
    default = manifest.only_precision or ("fp16" if needs_engine and "fp16" in manifest.references else "fp32")
    chosen = default if precision == "auto" else precision
    has_graph = model.has(graph_name(chosen)) and (chosen in manifest.references or not needs_engine)
    needs_graph = format == "onnx" or not has_graph
    if needs_graph:
        _require_videos(videos)
    if format == "triton":
        require_empty(out / SERVED_NAME)
    else:
        model = copy_model(model, out)

    if needs_graph:
        model = _add_graphs(model, precision, videos, device)
    for_triton = format == "triton"
    if needs_engine:
        engine = export_engine(model, precision, videos.target, videos.boxes, device, for_triton)
        return write_engine_repository(out, model.manifest, engine.path, engine.rows) if for_triton else engine.path
    graph = model.verified(graph_name(chosen))
    return write_graph_repository(out, model.manifest, graph, chosen) if for_triton else graph


def export_slim(model: ModelFolder, precision: str, out: Path, videos: CheckVideos, device: str) -> Path:
    """A model folder with one precision's graph and nothing else. By default INT8, if it can stand in for FP32."""
    manifest = model.manifest
    if precision == "auto":
        precision = manifest.only_precision or ("int8" if "int8" in manifest.matches_fp32 else "fp32")
    # bf16 has FP32's graph, so that file says nothing of its check.
    is_unchecked = precision == "bf16" and precision not in {*manifest.checks, manifest.only_precision}
    if is_unchecked or not model.has(graph_name(precision)):
        _require_videos(videos)
        model = _add_graphs(model, precision, videos, device)
    slim = copy_model(model, out, precision)
    size = sum((slim.path / name).stat().st_size for name in slim.manifest.files)
    say(f"The slim model holds {precision} alone, in {size / 1e6:.0f} MB.")
    return slim.path


def _require_videos(videos: CheckVideos) -> None:
    if not videos.target:
        raise UniteError("An export is checked on real videos, and the run's are not here. Name some with `--videos`.")


def _add_graphs(model: ModelFolder, precision: str, videos: CheckVideos, device: str) -> ModelFolder:
    from unite_sdk.export.graphs import GraphExporter  # all else does without PyTorch and onnx

    with exclusively(model) as current:
        exporter = GraphExporter(current, videos.target, device, boxes=videos.boxes, source=videos.find_source())
        if precision == "auto":
            exporter.export_defaults()
        else:
            exporter.export(precision)
    return current
