"""Write a model repository for NVIDIA Triton."""

import shutil
import tempfile
from pathlib import Path

from unite_sdk.common.files import PARTIAL_SUFFIX, replacing, write_text
from unite_sdk.export.folder import require_empty
from unite_sdk.runtime.manifest import SERVED_NAME, Manifest
from unite_sdk.runtime.tensorrt.build import videos_per_batch

_CONFIG = """\
name: "{name}"
platform: "{platform}"
max_batch_size: {batch}
input {{ name: "views" data_type: TYPE_UINT8 dims: {dims} }}
output {{ name: "probabilities" data_type: TYPE_FP32 dims: [{classes}] label_filename: "labels.txt" }}
output {{ name: "view_probabilities" data_type: TYPE_FP32 dims: [-1, {classes}] }}
dynamic_batching {{ max_queue_delay_microseconds: 1000 }}
"""


def write_repository(root: Path, manifest: Manifest, artefact: Path) -> Path:
    """`artefact` is an ONNX graph or a TensorRT engine. The model appears whole or not at all."""
    home = root / SERVED_NAME
    require_empty(home)
    root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, dir=root) as scratch:
        _write_model(staged := Path(scratch) / SERVED_NAME, manifest, artefact)
        staged.replace(home)
    return root


def _write_model(home: Path, manifest: Manifest, artefact: Path) -> None:
    with replacing(home / "1" / f"model{artefact.suffix}") as scratch:
        shutil.copyfile(artefact, scratch)
    write_text(home / "labels.txt", "".join(" ".join(name.split()) + "\n" for name in manifest.classes))
    config = _CONFIG.format(
        name=SERVED_NAME,
        platform="tensorrt_plan" if artefact.suffix == ".plan" else "onnxruntime_onnx",
        batch=videos_per_batch(manifest),
        dims=[-1, *manifest.view_shape],
        classes=len(manifest.classes),
    )
    write_text(home / "config.pbtxt", config)
