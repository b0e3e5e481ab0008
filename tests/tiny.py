"""Networks small enough to train in a test."""

import json

import open_clip
import torch
from safetensors.torch import save_file


def write_clip(folder, patch=16, seed=0):
    """A randomly initialised CLIP, as a folder that open_clip loads."""
    vision = {"image_size": 64, "layers": 6, "width": 32, "head_width": 16, "patch_size": patch}
    return _write(folder, {"embed_dim": 24, "quick_gelu": True, "vision_cfg": vision}, seed)


def write_resnet_clip(folder):
    config = {"embed_dim": 12, "vision_cfg": {"image_size": 96, "layers": [1, 1, 1, 1], "width": 4}}
    return _write(folder, config, 0, preprocess_cfg={"mean": [0.5] * 3, "std": [0.25] * 3})


def _write(folder, config, seed, **rest):
    config["text_cfg"] = {"context_length": 77, "vocab_size": 49408, "width": 16, "heads": 2, "layers": 1}
    torch.manual_seed(seed)
    save_file(open_clip.CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config} | rest))
    return f"local-dir:{folder}"


def umt_checkpoint(layout, width=32, depth=6, embed=24):
    """Random tensors under the key names of UMT's `pretraining` or `finetuned` files."""
    shapes = {"patch_embed.proj.weight": (width, 3, 1, 16, 16), "patch_embed.proj.bias": (width,)}
    for block in range(depth):
        for name in ("norm1.weight", "norm1.bias", "norm2.weight", "norm2.bias", "attn.q_bias", "attn.v_bias"):
            shapes[f"blocks.{block}.{name}"] = (width,)
        shapes[f"blocks.{block}.attn.qkv.weight"] = (3 * width, width)
        for name, (rows, columns) in {"attn.proj": (1, 1), "mlp.fc1": (4, 1), "mlp.fc2": (1, 4)}.items():
            shapes[f"blocks.{block}.{name}.weight"] = (rows * width, columns * width)
            shapes[f"blocks.{block}.{name}.bias"] = (rows * width,)
    if layout == "finetuned":
        shapes |= {
            "fc_norm.weight": (width,),
            "fc_norm.bias": (width,),
            "head.weight": (400, width),
            "head.bias": (400,),
        }
    else:
        shapes = {
            f"encoder.{key}": size for key, size in (shapes | {"norm.weight": (width,), "norm.bias": (width,)}).items()
        }
        for decoder in range(6):
            shapes[f"clip_decoder.{decoder}.head.weight"] = (embed, width)
            shapes |= {f"clip_decoder.{decoder}.{name}": (embed,) for name in ("head.bias", "norm.weight", "norm.bias")}
    generator = torch.Generator().manual_seed(0)
    return {
        key: 0.1 * torch.randn(size, generator=generator) + ("norm" in key and key.endswith("weight"))
        for key, size in shapes.items()
    }


def settings(teacher):
    """Changes that make any preset run in seconds."""
    return {
        "teacher": teacher,
        "describe_classes": False,
        "precision": "fp32",  # so that every CPU trains the same model
        "student": {"size": 32, "frames": 4},
        "cache.short_side": 48,
        "distill": {"steps": 4, "batch": 4},
        "finetune": {"steps": 40, "batch": 4, "head_lr": 1e-3},
        "selftrain": {"steps": 8, "batch": 4, "rounds": 2},
    }


def hand_settings():
    return {
        "backbone": "test_resnet",
        "pretrained": False,
        "precision": "fp32",
        "frames": 3,
        "size": 48,
        "tsm": {"steps": 30, "segments": 2, "lr": 3e-3},
        "detector": {"adapt": True, "steps": 12, "lr": 3e-3, "size": 144, "regions": 8, "context": 8},
        "ta3n": {"steps": 60, "members": 2, "width": 16, "batch": 8, "lr": 3e-3},
    }
