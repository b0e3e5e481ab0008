"""Fetch X-CLIP or any open_clip model, and embed sentences with it."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from unite_sdk.errors import UsageError
from unite_sdk.models.hub import fetching
from unite_sdk.models.vit import Architecture
from unite_sdk.models.xclip import load_xclip, xclip_config

Prompts = tuple[tuple[str, ...], ...]
"""Each class's sentences."""

_OFFLINE = (
    "With no network, copy the model's .json and .safetensors files to a folder and `--set teacher=local-dir:FOLDER`."
)
_PLAIN_VIT_KEYS = {"image_size", "layers", "width", "patch_size", "head_width", "mlp_ratio"}


@cache  # each look-up asks the hub
def _find(name: str) -> tuple[dict[str, Any], bool]:
    """The model's config in open_clip's terms, and whether it is an X-CLIP."""
    if name.startswith(("hf-hub:", "local-dir:")):
        with fetching(name, _OFFLINE):
            if xclip := xclip_config(name):
                return xclip, True
            import open_clip  # it takes seconds, which `label` and `inspect` can do without

            if config := open_clip.get_model_config(name):
                return config, False
    raise UsageError(f"{name!r} does not name CLIP weights. Write hf-hub:OWNER/MODEL or local-dir:FOLDER.")


def plain_vit(name: str) -> Architecture | None:
    """The image tower as a one-frame network, if it is built as OpenAI's are. Fetches no weights."""
    config, _ = _find(name)
    vision = config["vision_cfg"]
    if not config.get("quick_gelu") or not {"patch_size", "width"} <= set(vision) <= _PLAIN_VIT_KEYS:
        return None
    return Architecture(
        form="clip",
        attention="frame",
        width=vision["width"],
        depth=vision["layers"],
        heads=vision["width"] // vision.get("head_width", 64),
        mlp_width=int(vision["width"] * vision.get("mlp_ratio", 4)),
        embed_width=config["embed_dim"],
        patch=vision["patch_size"],
        frames=1,
        size=vision["image_size"],
    )


def clip_architecture(name: str) -> Architecture:
    if not (architecture := plain_vit(name)):
        raise UsageError(f"{name} is not a ViT with QuickGELU, as OpenAI's CLIP models are. It can only be `teacher`.")
    return architecture


class Clip:
    def __init__(self, name: str, device: torch.device) -> None:
        import open_clip

        self.name = name
        self.device = device
        self._is_plain = plain_vit(name) is not None
        config, is_xclip = _find(name)
        with fetching(name, _OFFLINE):
            # Without `require_pretrained`, a failed download gives random weights.
            model = load_xclip(name, config) if is_xclip else open_clip.create_model(name, require_pretrained=True)
            self._tokenise = open_clip.tokenize if is_xclip else open_clip.get_tokenizer(name)
        self._model = model.eval()
        self.visual = self._model.visual.to(device)
        self._siblings = {name: self}

    @property
    def projection(self) -> Tensor:
        """`[E, D]`, from a plain ViT's CLS token to its embedding."""
        return self.visual.proj.detach().cpu().T

    def sibling(self, name: str) -> "Clip":
        """This model or another, loaded once."""
        if name not in self._siblings:
            self._siblings[name] = Clip(name, torch.device("cpu"))
        return self._siblings[name]

    @torch.no_grad()
    def embed_sentences(self, sentences: Sequence[str]) -> Tensor:
        encode = self._encode_unpadded if self._is_plain else self._model.encode_text
        return F.normalize(torch.cat([encode(tokens) for tokens in self._tokenise(list(sentences)).split(256)]), dim=-1)

    def _encode_unpadded(self, tokens: Tensor) -> Tensor:
        """What `encode_text` gives, without its cost of padding every sentence to 77 tokens."""
        model = self._model
        ends = tokens.argmax(dim=1)
        length = int(ends.max()) + 1
        hidden = model.token_embedding(tokens[:, :length]) + model.positional_embedding[:length]
        hidden = model.transformer(hidden, attn_mask=model.attn_mask[:length, :length])
        return model.ln_final(hidden[torch.arange(len(ends)), ends]) @ model.text_projection

    def embed_prompts(self, prompts: Prompts) -> Tensor:
        """One unit vector per class, the mean of its sentences."""
        embeddings = self.embed_sentences([sentence for group in prompts for sentence in group])
        groups = embeddings.split([len(group) for group in prompts])
        return F.normalize(torch.stack([group.mean(dim=0) for group in groups]), dim=-1)
