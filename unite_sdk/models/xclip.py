"""Read X-CLIP (Ni et al., ECCV 2022), which is CLIP trained further on Kinetics-400, as a plain open_clip model.

Its cross-frame messages and temporal transformer are left out: they add two fifths to the size, for about a point.
"""

import json
import re
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from safetensors.torch import load_file
from torch import Tensor

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_RENAMES = {
    r"^vision_model\.": "visual.",
    r"^text_model\.": "",
    r"encoder\.layers": "transformer.resblocks",
    r"embeddings\.patch_embedding": "conv1",
    r"embeddings\.position_embedding\.weight": "positional_embedding",
    r"embeddings\.": "",
    "pre_layernorm": "ln_pre",
    "post_layernorm": "ln_post",
    "final_layer_norm": "ln_final",
    r"layer_norm(\d)": r"ln_\1",
    "self_attn": "attn",
    "fc1": "c_fc",
    "fc2": "c_proj",
}


def xclip_config(name: str) -> dict[str, Any] | None:
    """In open_clip's terms, or None if `name` is some other model."""
    try:
        config = json.loads(_file(name, "config.json").read_bytes())
    except (EntryNotFoundError, FileNotFoundError):
        return None
    if config.get("model_type") != "xclip":
        return None
    vision, text = config["vision_config"], config["text_config"]
    return {
        "embed_dim": config["projection_dim"],
        "quick_gelu": True,
        "vision_cfg": {
            "image_size": vision["image_size"],
            "patch_size": vision["patch_size"],
            "layers": vision["num_hidden_layers"],
            "width": vision["hidden_size"],
            "head_width": vision["hidden_size"] // vision["num_attention_heads"],
        },
        "text_cfg": {
            "layers": text["num_hidden_layers"],
            "width": text["hidden_size"],
            "heads": text["num_attention_heads"],
        },
    }


def load_xclip(name: str, config: dict[str, Any]) -> Any:
    import open_clip  # reading a config should not wait for it

    with torch.device("meta"):
        model = open_clip.CLIP(**config)
    model.attn_mask = torch.full((model.context_length,) * 2, -torch.inf).triu(1)
    weights = _renamed(load_file(_file(name, "model.safetensors")))
    _take_clip_statistics(weights)
    model.load_state_dict({key: weights[key] for key in model.state_dict()}, assign=True)
    return model


def _file(name: str, file: str) -> Path:
    scheme, _, place = name.partition(":")
    return Path(hf_hub_download(place, file)) if scheme == "hf-hub" else Path(place, file)


def _renamed(stored: dict[str, Tensor]) -> dict[str, Tensor]:
    weights = {}
    for key, tensor in stored.items():
        for pattern, replacement in _RENAMES.items():
            key = re.sub(pattern, replacement, key)
        weights[key] = tensor.float()
    for key in [key for key in weights if ".attn.q_proj." in key]:
        parts = [weights[key.replace("q_proj", f"{part}_proj")] for part in "qkv"]
        weights[key.replace("q_proj.", "in_proj_")] = torch.cat(parts)
    weights["visual.proj"] = weights["visual_projection.weight"].T
    weights["text_projection"] = weights["text_projection.weight"].T
    return weights


def _take_clip_statistics(weights: dict[str, Tensor]) -> None:
    """X-CLIP normalises colours as ImageNet does. The difference is linear, so its first layer can absorb it."""
    import open_clip

    own_mean, own_std = (torch.tensor(values).view(3, 1, 1) for values in _IMAGENET)
    mean = torch.tensor(open_clip.OPENAI_DATASET_MEAN).view(3, 1, 1)
    std = torch.tensor(open_clip.OPENAI_DATASET_STD).view(3, 1, 1)
    kernel, positions = weights["visual.conv1.weight"], weights["visual.positional_embedding"]
    offset = (kernel * (mean - own_mean) / own_std).sum(dim=(1, 2, 3))
    weights["visual.conv1.weight"] = kernel * std / own_std
    weights["visual.positional_embedding"] = torch.cat([positions[:1], positions[1:] + offset])
