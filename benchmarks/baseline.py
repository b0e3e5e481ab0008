"""Inference as a competent engineer would first write it: python baseline.py MODEL VIDEO...

The same weights in eager PyTorch with fused attention, autocast on CUDA, one decord call, 12 views in one batch.
"""

import sys
from pathlib import Path
from types import MethodType

import numpy as np
import torch

from unite_sdk.methods.networks import load_network
from unite_sdk.models.vit import Block, narrow_weights
from unite_sdk.runtime.manifest import ModelFolder
from unite_sdk.video.sampling import clip_positions, crop_offsets


def with_textbook_mlp(network: torch.nn.Module) -> None:
    """QuickGELU as CLIP writes it."""

    def mlp(block: Block, tokens: torch.Tensor) -> torch.Tensor:
        hidden = block.fc1(block.norm2(tokens))
        return block.fc2(hidden * torch.sigmoid(1.702 * hidden))

    for block in network.modules():
        if isinstance(block, Block) and block.quick_gelu:
            block._mlp = MethodType(mlp, block)


class Baseline:
    def __init__(self, model: Path, in_bf16: bool = False) -> None:
        folder, self._device = ModelFolder.open(model), "cuda" if torch.cuda.is_available() else "cpu"
        self._manifest, self._network = folder.manifest, load_network(folder).to(self._device)
        with_textbook_mlp(self._network)
        self._in_bf16 = in_bf16
        if in_bf16:
            narrow_weights(self._network, torch.bfloat16)

    @torch.inference_mode()
    def __call__(self, video: Path) -> str:
        import decord  # after PyTorch has started CUDA, or it crashes

        sampling = self._manifest.sampling
        reader = decord.VideoReader(str(video))
        positions = clip_positions(len(reader), sampling.frames, sampling.clips)
        wanted, places = np.unique(positions, return_inverse=True)
        frames = torch.from_numpy(reader.get_batch(wanted).asnumpy()).to(self._device).permute(0, 3, 1, 2)
        size = [side * sampling.size // min(frames.shape[2:]) for side in frames.shape[2:]]
        scaled = torch.nn.functional.interpolate(
            frames.float() if frames.is_cuda else frames, size, mode="bilinear", antialias=True
        )
        clips = scaled.permute(0, 2, 3, 1)[torch.from_numpy(places.reshape(positions.shape))]
        offsets = crop_offsets(max(size), sampling.size, sampling.crops)
        views = torch.cat([clips.narrow(2 + int(np.argmax(size)), offset, sampling.size) for offset in offsets])
        with torch.autocast(self._device, enabled=views.is_cuda or self._in_bf16):
            return self._manifest.classes[self._network(views[None])[0].argmax()]


if __name__ == "__main__":
    classify = Baseline(Path(sys.argv[1]))
    for name in sys.argv[2:]:
        print(name, classify(Path(name)))
