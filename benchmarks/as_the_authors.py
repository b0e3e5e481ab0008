"""The three stages as the paper's authors train them, on the same networks, batches and masks as ours.

Explicit attention matrices in the student, fp16 autocast on CUDA, decord and PIL augmentation for every sample in a
DataLoader worker per core, the teacher in every step, and a gradient norm read back after each.
"""

import random
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import MethodType

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from timm.data.auto_augment import rand_augment_transform
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

from baseline import with_textbook_mlp
from unite_sdk.common.cores import CORES
from unite_sdk.data.settings import CLEAN, Augmentation
from unite_sdk.methods.unite.stages.distill import alignment_loss
from unite_sdk.methods.unite.stages.job import Job
from unite_sdk.methods.unite.stages.pseudolabels import match_or_conf
from unite_sdk.methods.unite.stages.selftrain import target_loss
from unite_sdk.models.masks import sample_visible
from unite_sdk.models.vit import Block

_UNMASKED_CLIPS = 16  # the attention matrices of 32 do not fit in 80 GB


class Clips(Dataset):
    """Each item holds one clip per entry of `views`, from one opening of the video."""

    def __init__(self, videos: Sequence[Path], frames: int, views: Sequence[tuple[Augmentation, int]]) -> None:
        self._videos, self._frames, self._views = videos, frames, views

    def __len__(self) -> int:
        return 1 << 30

    def __getitem__(self, index: int) -> list[Tensor]:
        import decord  # in the worker: it hangs if it was used before the fork

        reader = decord.VideoReader(str(self._videos[index % len(self._videos)]), num_threads=1)
        positions = (np.arange(self._frames) + np.random.random(self._frames)) * len(reader) / self._frames
        frames = reader.get_batch(positions.astype(int)).asnumpy()
        return [_augmented(frames, *view) for view in self._views]


def _augmented(frames: np.ndarray, augmentation: Augmentation, size: int) -> Tensor:
    pictures, seed = [Image.fromarray(frame) for frame in frames], random.getrandbits(32)
    if augmentation.operations:
        transform = rand_augment_transform(f"rand-m{augmentation.magnitude:.0f}-n{augmentation.operations}-inc1", {})
        for number, picture in enumerate(pictures):
            random.seed(seed), np.random.seed(seed)  # the same operations on every frame
            pictures[number] = transform(picture)
    clip = torch.stack([v2.functional.pil_to_tensor(picture) for picture in pictures]) / 255
    if augmentation.crop == "centre":
        return v2.CenterCrop(size)(v2.Resize(size)(clip))
    return v2.RandomErasing(augmentation.erase)(v2.RandomResizedCrop(size, (augmentation.min_area, 1))(clip))


def _explicit_attention(block: Block, tokens: Tensor, stride: int) -> Tensor:
    query, key, value = block.qkv(block.norm1(tokens)).unflatten(2, (3, block.heads, -1)).permute(2, 0, 3, 1, 4)
    weights = (query * query.shape[-1] ** -0.5 @ key.mT).softmax(dim=-1)
    return block.proj((weights @ value).transpose(1, 2).reshape(tokens.shape))[:, ::stride]


def _without_caching(device: torch.device) -> torch.autocast:
    """Weights that autocast keeps from a pass without gradients would get none in the next pass."""
    return torch.autocast(device.type, enabled=torch.is_autocast_enabled(device.type), cache_enabled=False)


class Authors:
    """Takes over the job's student."""

    def __init__(self, job: Job, videos: Sequence[Path]) -> None:
        self._config, self._networks, self._videos = job.config, job.networks, videos
        self._student, self._device = job.networks.student, job.domains.source.device
        for network in (self._student, job.networks.guide, job.networks.labeller):
            with_textbook_mlp(network)
        for block in self._student.encoder.blocks:
            block._attention = MethodType(_explicit_attention, block)

    def clips_per_second(self, stage: str, warm_steps: int, steps: int, in_bf16: bool = False) -> float:
        optimiser = torch.optim.AdamW(self._student.parameters(), 1e-5)
        on_gpu, batch = self._device.type == "cuda", getattr(self._config, stage).batch
        parts = 1 if stage == "distill" else -(-batch // _UNMASKED_CLIPS)
        losses = getattr(self, f"_{stage}")(batch // parts)
        scaler = torch.amp.GradScaler(enabled=on_gpu)
        for step in range(warm_steps + steps):
            if step == warm_steps:
                started = time.perf_counter()
            for _ in range(parts):
                with torch.autocast(self._device.type, enabled=on_gpu or in_bf16):
                    loss = next(losses)
                scaler.scale(loss / parts).backward()
            scaler.unscale_(optimiser)
            torch.nn.utils.get_total_norm([p.grad for p in self._student.parameters() if p.grad is not None]).item()
            scaler.step(optimiser)
            scaler.update()
            optimiser.zero_grad()
        return steps * batch / (time.perf_counter() - started)

    def _batches(self, size: int, *views: tuple[Augmentation, int]) -> Iterator[list[Tensor]]:
        clips = Clips(self._videos, self._student.architecture.frames, views)
        for batch in DataLoader(clips, size, num_workers=CORES, pin_memory=self._device.type == "cuda"):
            yield [part.to(self._device, non_blocking=True) for part in batch]

    def _visible(self, attention: Tensor | None, clips: Tensor, mask_ratio: float) -> Tensor:
        draws = torch.rand(*clips.shape[:2], self._student.architecture.grid**2, device=self._device)
        return sample_visible(attention, draws, mask_ratio)

    def _distill(self, batch: int) -> Iterator[Tensor]:
        settings, teacher, encoder = self._config.distill, self._networks.guide, self._student.encoder
        for (clips,) in self._batches(batch, (settings.augmentation, self._student.architecture.size)):
            with torch.no_grad():
                layers, attention = teacher(clips, settings.layers)
                visible = self._visible(attention, clips, settings.mask_ratio)
                targets = torch.stack([teacher.targets(tokens, visible, True) for tokens in layers])
            outputs = list(encoder.layers(clips, visible))[-settings.layers :]
            yield alignment_loss(self._networks.decoders(outputs, encoder.positions_of(visible)), targets)

    def _finetune(self, batch: int) -> Iterator[Tensor]:
        settings = self._config.finetune
        for (clips,) in self._batches(batch, (settings.augmentation, self._student.architecture.size)):
            yield F.cross_entropy(self._student(clips), torch.zeros(len(clips), dtype=torch.long, device=self._device))

    def _selftrain(self, batch: int) -> Iterator[Tensor]:
        settings, networks, size = self._config.selftrain, self._networks, self._student.architecture.size
        on_source = self._finetune(round(settings.source_share * batch))
        for clips, clean in self._batches(
            batch, (settings.augmentation, size), (CLEAN, networks.labeller.teacher.size)
        ):
            with torch.no_grad(), _without_caching(self._device):
                mine = self._student(F.interpolate(clean.flatten(1, 2), size).unflatten(1, (-1, 3))).softmax(dim=1)
                labels = match_or_conf(mine, networks.labeller.probabilities(clean), settings.gamma)
                attention = networks.guide(clips)[1] if settings.guided_masks else None
            yield next(on_source) + target_loss(
                self._student(clips, self._visible(attention, clips, settings.mask_ratio)), labels
            )
