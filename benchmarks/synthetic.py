"""Random weights and generated videos: speed needs nothing else, so the speed benchmarks run offline."""

import copy
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import open_clip
import torch
from PIL import Image
from safetensors.torch import save_file

from unite_sdk.export.attention import write_graphs
from unite_sdk.export.folder import save_model
from unite_sdk.export.half import to_fp16
from unite_sdk.export.onnx import trace
from unite_sdk.export.quantise import quantise
from unite_sdk.methods.unite.config import STAGES
from unite_sdk.methods.unite.presets import PRESETS
from unite_sdk.models.student import Student, ViewAverage
from unite_sdk.runtime.backends import open_backend
from unite_sdk.runtime.manifest import Manifest
from unite_sdk.runtime.probes import probe, probe_views
from unite_sdk.video.activity import IDLE_BELOW
from unite_sdk.video.encode import write_video
from unite_sdk.video.pixels import RESIZE
from unite_sdk.video.recordings import Windowing
from unite_sdk.video.views import Sampling

CLASSES = [f"action {letter}" for letter in "abcdefghij"]


def random_weights(preset: str, folder: Path, tiny: bool = False) -> dict[str, Any]:
    """Settings under which a preset fetches nothing. `tiny` also shrinks its networks and schedules."""
    config, settings = PRESETS[preset](), {}
    for key, name in (("teacher", config.teacher), ("student.weights", config.student.weights)):
        if name:  # once loaded, X-CLIP is a plain CLIP of its size
            patch = 32 if "patch32" in name else 16
            settings[key] = write_random_clip(folder / f"clip-{patch}-{tiny}", patch, tiny)
    if not tiny:
        return settings
    schedules = {stage: {"batch": 4, "steps": 5} for stage in STAGES}
    return settings | schedules | {"student.size": 64, "student.frames": 4, "cache.short_side": 48}


def write_random_clip(folder: Path, patch: int, tiny: bool = False) -> str:
    """The real ViT-B image tower unless it is `tiny`, and a token text tower."""
    tower = {"image_size": 64, "layers": 6, "width": 64} if tiny else {"image_size": 224, "layers": 12, "width": 768}
    config = {
        "embed_dim": 512,
        "quick_gelu": True,
        "vision_cfg": tower | {"patch_size": patch},
        "text_cfg": {"context_length": 77, "vocab_size": 49408, "width": 64, "heads": 2, "layers": 1},
    }
    if not folder.exists():
        folder.mkdir(parents=True)
        torch.manual_seed(0)
        save_file(open_clip.CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")
        (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    return f"local-dir:{folder}"


def write_model(path: Path, student: Student, precision: str) -> None:
    """With graphs in FP32 and in fp16 or int8, as if they had passed their checks."""
    architecture = student.architecture
    manifest = Manifest(
        classes=CLASSES[: student.head.out_features],
        class_aliases={},
        sampling=Sampling(architecture.frames, architecture.size),
        resize=RESIZE,
        architecture=architecture.model_dump(),
        windowing=Windowing(5, architecture.frames, 25, IDLE_BELOW),
        matches_fp32=["int8"] if precision == "int8" else [],
    )
    model = save_model(path, manifest, student.state_dict())
    graph = trace(ViewAverage(student).eval(), manifest)
    low = copy.deepcopy(graph)
    low = to_fp16(low) if precision == "fp16" else quantise(low, precision, probe_views(manifest))
    answers = probe(open_backend(model, "torch", "auto", "fp32"), manifest).tolist()
    manifest.references = {"fp32": answers, precision: answers}
    model.record(*write_graphs(low, path, precision), *write_graphs(graph, path, "fp32"))


def write_panning(path: Path, width: int, height: int, frames: int = 150) -> Path:
    """A pan across a texture with detail at several scales, in x264's default structure of frames."""
    if not path.exists():
        rng, size = np.random.default_rng(0), (width + 2 * frames, height)
        layers = [rng.integers(256, size=(height // cell, size[0] // cell, 3), dtype=np.uint8) for cell in (40, 12, 4)]
        scene = np.mean([Image.fromarray(layer).resize(size) for layer in layers], axis=0).astype(np.uint8)
        write_video(
            path,
            (scene[:, 2 * at :][:, :width].copy() for at in range(frames)),
            30,
            crf="23",
            preset="fast",
            threads="0",
        )
    return path


def linked(video: Path, folder: Path, count: int, in_classes: bool = False) -> Path:
    """Each link is a video of its own to the decoder and to the cache."""
    for number in range(count):
        path = folder / (CLASSES[number % len(CLASSES)] if in_classes else "") / f"{number}{video.suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            os.link(video, path)
    return folder
