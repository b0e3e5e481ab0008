"""Fetch CLIP through open_clip and lay its weights out for our encoder."""

import re
from collections.abc import Sequence
from functools import cache

import open_clip
import torch
import torch.nn.functional as F
from torch import Tensor

from unite_sdk.errors import UsageError
from unite_sdk.models.encoder import Architecture
from unite_sdk.models.hub import fetching
from unite_sdk.models.prompts import Prompts

_RENAMES = {
    r"^transformer\.resblocks": "encoder.blocks",
    r"ln_(\d)": r"norm\1",
    r"attn\.in_proj_": "qkv.",
    r"attn\.out_proj": "proj",
    r"mlp\.c_fc": "fc1",
    r"mlp\.c_proj": "fc2",
    "^ln_pre": "encoder.pre_norm",
    "^ln_post": "norm",
    "^class_embedding": "encoder.cls_token",
}
_OFFLINE = (
    "With no network, copy the model's open_clip_config.json and open_clip_model.safetensors to a folder "
    "and `--set teacher=local-dir:FOLDER`."
)
_COMMON_WORDS = 6000
_PLAIN_VIT_KEYS = {"image_size", "layers", "width", "patch_size", "head_width", "mlp_ratio"}


@cache  # each look-up asks the hub
def clip_architecture(name: str) -> Architecture:
    """The image tower as a one-frame network. Fetches no weights."""
    with fetching(name, _OFFLINE):
        config = open_clip.get_model_config(name)
    if not name.startswith(("hf-hub:", "local-dir:")) or not config:
        raise UsageError(f"{name!r} does not name CLIP weights. Write hf-hub:OWNER/MODEL or local-dir:FOLDER.")
    vision = config["vision_cfg"]
    if not config.get("quick_gelu") or not {"patch_size", "width"} <= set(vision) <= _PLAIN_VIT_KEYS:
        raise UsageError(f"{name} is not a ViT with QuickGELU, as OpenAI's CLIP models are. Use one of those.")
    return Architecture(
        form="clip",
        width=vision["width"],
        depth=vision["layers"],
        heads=vision["width"] // vision.get("head_width", 64),
        mlp_width=int(vision["width"] * vision.get("mlp_ratio", 4)),
        embed_width=config["embed_dim"],
        patch=vision["patch_size"],
        frames=1,
        size=vision["image_size"],
    )


def common_words() -> list[str]:
    """The commonest whole words in CLIP's own vocabulary, and all of its words in -ing."""
    tokens = open_clip.tokenizer.SimpleTokenizer().encoder
    words = [match[1] for token in tokens if (match := re.fullmatch("([a-z]{3,})</w>", token))]
    return [word for rank, word in enumerate(words) if rank < _COMMON_WORDS or word.endswith("ing")]


class Clip:
    def __init__(self, name: str, device: torch.device) -> None:
        self.shape, self.device = clip_architecture(name), device
        with fetching(name, _OFFLINE):
            # Without `require_pretrained`, a failed download gives random weights.
            self._model = open_clip.create_model(name, require_pretrained=True).eval()
        self._model.visual.to(device)

    @torch.no_grad()
    def embed_sentences(self, sentences: Sequence[str]) -> Tensor:
        """What open_clip's `encode_text` gives, without its cost of padding every sentence to 77 tokens."""
        model, embeddings = self._model, []
        for tokens in open_clip.tokenize(list(sentences)).split(256):
            ends = tokens.argmax(dim=1)
            length = int(ends.max()) + 1
            hidden = model.token_embedding(tokens[:, :length]) + model.positional_embedding[:length]
            hidden = model.transformer(hidden, attn_mask=model.attn_mask[:length, :length])
            embeddings.append(model.ln_final(hidden[torch.arange(len(ends)), ends]) @ model.text_projection)
        return F.normalize(torch.cat(embeddings), dim=-1)

    def embed_prompts(self, prompts: Prompts) -> Tensor:
        """One unit vector per class, the mean of its sentences."""
        embeddings = self.embed_sentences([sentence for group in prompts for sentence in group])
        groups = embeddings.split([len(group) for group in prompts])
        return F.normalize(torch.stack([group.mean(dim=0) for group in groups]), dim=-1)

    def weights(self, shape: Architecture, prompts: Prompts) -> dict[str, Tensor]:
        """A `Student`'s weights at `shape`'s frame count and size, with the prompts' embeddings as its head."""
        text, weights = self.embed_prompts(prompts), {}
        for key, tensor in self._model.visual.state_dict().items():
            for pattern, replacement in _RENAMES.items():
                key = re.sub(pattern, replacement, key)
            weights[key] = tensor
        positions = weights.pop("positional_embedding")
        grid = positions[1:].T.reshape(1, -1, self.shape.grid, self.shape.grid)
        patch_weights, projection = weights.pop("conv1.weight"), weights.pop("proj")
        return weights | {
            "encoder.patch_embed.weight": patch_weights.flatten(1),
            "encoder.cls_token": weights["encoder.cls_token"] + positions[0],
            "encoder.positions": F.interpolate(grid, shape.grid, mode="bicubic")[0].flatten(1).T.contiguous(),
            "encoder.frame_positions": torch.zeros(shape.frames, 1, shape.width),
            "proj.weight": projection.T.contiguous(),
            "head.weight": text,
            "head.bias": torch.zeros(len(text)),
        }
