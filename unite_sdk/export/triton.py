"""Write a model repository for NVIDIA Triton."""

import shutil
import tempfile
from pathlib import Path

from unite_sdk.common.files import PARTIAL_SUFFIX, replacing, write_text
from unite_sdk.export.folder import require_empty
from unite_sdk.runtime.backends.providers import ONNX
from unite_sdk.runtime.manifest import SERVED_NAME, Manifest

_CONFIG = """\
name: "{name}"
platform: "{platform}"
max_batch_size: {batch}
input {{ name: "views" data_type: TYPE_UINT8 dims: {dims} }}
output {{ name: "probabilities" data_type: TYPE_FP32 dims: [{classes}] label_filename: "labels.txt" }}
output {{ name: "view_probabilities" data_type: TYPE_FP32 dims: [-1, {classes}] }}
dynamic_batching {{ max_queue_delay_microseconds: 1000 }}
"""
_MEASURES = 'output {{ name: "view_measures" data_type: TYPE_FP32 dims: [-1, {width}] }}\n'
# What our own ONNX back end sets for these precisions, in Triton's terms: no TF32, and no rewrites meant for INT8.
_ONNX_OPTIONS = {
    "fp32": """\
optimization { execution_accelerators {
  gpu_execution_accelerator { name: "cuda" parameters { key: "use_tf32" value: "0" } }
} }
""",
    "fp8": "optimization { graph { level: -1 } }\n",
}
_ASSUMED_FREE_BYTES = 12 << 30  # for a graph, whose GPU is unknown


def write_graph_repository(root: Path, manifest: Manifest, graph: Path, precision: str) -> Path:
    videos = ONNX.gpu_batch_size(manifest, precision, _ASSUMED_FREE_BYTES) // len(manifest.sampling.grid())
    config = _config(manifest, "onnxruntime_onnx", max(videos, 1)) + _ONNX_OPTIONS.get(precision, "")
    return _write_repository(root, manifest, graph, config)


def write_engine_repository(root: Path, manifest: Manifest, engine: Path, videos_a_batch: int) -> Path:
    return _write_repository(root, manifest, engine, _config(manifest, "tensorrt_plan", videos_a_batch))


def _config(manifest: Manifest, platform: str, batch: int) -> str:
    dims = [-1, *manifest.view_shape]
    config = _CONFIG.format(name=SERVED_NAME, platform=platform, batch=batch, dims=dims, classes=len(manifest.classes))
    return config + _MEASURES.format(width=sum(manifest.measures.values())) if manifest.measures else config


def _write_repository(root: Path, manifest: Manifest, artefact: Path, config: str) -> Path:
    """The model appears whole or not at all."""
    home = root / SERVED_NAME
    require_empty(home)
    root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, dir=root) as scratch:
        _write_model(staged := Path(scratch) / SERVED_NAME, manifest, artefact, config)
        staged.replace(home)
    return root


def _write_model(home: Path, manifest: Manifest, artefact: Path, config: str) -> None:
    with replacing(home / "1" / f"model{artefact.suffix}") as scratch:
        shutil.copyfile(artefact, scratch)
    write_text(home / "labels.txt", "".join(" ".join(name.split()) + "\n" for name in manifest.classes))
    write_text(home / "config.pbtxt", config)
