"""Random weights and generated videos: speed needs nothing else, so the speed benchmarks run offline."""

import json
import os
from pathlib import Path

import numpy as np
import open_clip
import torch
from PIL import Image
from safetensors.torch import save_file

from unite_sdk.video.encode import write_video

CLASSES = [f"action {letter}" for letter in "abcdefghij"]


def write_random_clip(folder: Path, patch: int) -> str:
    """The real ViT-B image tower, and a token text tower."""
    config = {
        "embed_dim": 512,
        "quick_gelu": True,
        "vision_cfg": {"image_size": 224, "layers": 12, "width": 768, "patch_size": patch},
        "text_cfg": {"context_length": 77, "vocab_size": 49408, "width": 64, "heads": 2, "layers": 1},
    }
    if not folder.exists():
        folder.mkdir(parents=True)
        torch.manual_seed(0)
        save_file(open_clip.CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")
        (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    return f"local-dir:{folder}"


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
