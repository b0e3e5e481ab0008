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


def write_xclip(folder, clip):
    """The weights of a `write_clip`, under X-CLIP's key names and with one of its cross-frame parts."""
    weights = {
        "vision_model.embeddings.class_embedding": clip["visual.class_embedding"],
        "vision_model.embeddings.patch_embedding.weight": clip["visual.conv1.weight"],
        "vision_model.embeddings.position_embedding.weight": clip["visual.positional_embedding"],
        "vision_model.encoder.layers.0.message_attn.q_proj.weight": torch.ones(32, 32),
        "visual_projection.weight": clip["visual.proj"].T,
        "text_model.embeddings.token_embedding.weight": clip["token_embedding.weight"],
        "text_model.embeddings.position_embedding.weight": clip["positional_embedding"],
        "text_projection.weight": clip["text_projection"].T,
        "logit_scale": clip["logit_scale"],
    }
    layers = {
        "vision_model.pre_layernorm": "visual.ln_pre",
        "vision_model.post_layernorm": "visual.ln_post",
        "text_model.final_layer_norm": "ln_final",
    }
    parts = {"layer_norm1": "ln_1", "layer_norm2": "ln_2", "self_attn.out_proj": "attn.out_proj"}
    parts |= {"mlp.fc1": "mlp.c_fc", "mlp.fc2": "mlp.c_proj"}
    for tower, prefix, depth in (("vision_model", "visual.", 6), ("text_model", "", 1)):
        for number in range(depth):
            theirs, ours = f"{tower}.encoder.layers.{number}", f"{prefix}transformer.resblocks.{number}"
            layers |= {f"{theirs}.{key}": f"{ours}.{name}" for key, name in parts.items()}
            for kind in ("weight", "bias"):
                thirds = zip("qkv", clip[f"{ours}.attn.in_proj_{kind}"].chunk(3), strict=True)
                weights |= {f"{theirs}.self_attn.{letter}_proj.{kind}": third for letter, third in thirds}
    weights |= {f"{key}.{kind}": clip[f"{name}.{kind}"] for key, name in layers.items() for kind in ("weight", "bias")}
    save_file({key: tensor.contiguous().clone() for key, tensor in weights.items()}, folder / "model.safetensors")
    vision = {"image_size": 64, "patch_size": 16, "num_hidden_layers": 6, "hidden_size": 32, "num_attention_heads": 2}
    text = {"num_hidden_layers": 1, "hidden_size": 16, "num_attention_heads": 2}
    config = {"model_type": "xclip", "projection_dim": 24, "vision_config": vision, "text_config": text}
    (folder / "config.json").write_text(json.dumps(config))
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
