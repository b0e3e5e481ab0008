"""`unite export`: make what a format needs, reusing what the model folder already holds."""

from collections.abc import Sequence
from pathlib import Path

from unite_sdk.errors import UniteError
from unite_sdk.export.engine import export_engine
from unite_sdk.export.folder import copy_model, require_empty
from unite_sdk.export.triton import write_repository
from unite_sdk.runtime.backends import require_tensorrt
from unite_sdk.runtime.manifest import SERVED_NAME, ModelFolder, graph_name
from unite_sdk.video.boxes import VideoBoxes
from unite_sdk.video.identity import Video


def export(
    model: ModelFolder,
    format: str,
    precision: str,
    triton_backend: str,
    out: Path,
    videos: Sequence[Video],
    boxes: VideoBoxes | None,
    device: str,
) -> Path:
    needs_engine = "tensorrt" in {format, triton_backend if format == "triton" else None}
    if needs_engine:
        require_tensorrt(device)
    is_default = precision == "auto"
    if is_default:
        precision = "fp16" if needs_engine and "fp16" in model.manifest.references else "fp32"
    has_graph = model.has(graph_name(precision)) and (precision in model.manifest.references or not needs_engine)
    needs_graph = format == "onnx" or not has_graph
    if needs_graph and not videos:
        raise UniteError("An export is checked on real videos, and the run's are not here. Name some with `--videos`.")
    if format == "triton":
        require_empty(out / SERVED_NAME)
    else:
        model = copy_model(model, out)

    if needs_graph:
        from unite_sdk.export.graphs import GraphExporter  # engines and repositories do without PyTorch and onnx

        exporter = GraphExporter(model, videos, device, boxes=boxes)
        if is_default:
            exporter.export_defaults()
        else:
            exporter.export(precision)
    if needs_engine:
        artefact = export_engine(model, "auto" if is_default else precision, videos, boxes, device)
    else:
        artefact = model.verified(graph_name(precision))
    return write_repository(out, model.manifest, artefact) if format == "triton" else artefact
