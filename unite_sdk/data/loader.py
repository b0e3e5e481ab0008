"""Assemble batches on the host: choose frames, cut and resize the crop, and make each clip's random draws."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
import torch

from unite_sdk.common.progress import track
from unite_sdk.data.batches import NOISE_OFFSETS, Batch
from unite_sdk.data.cache import CachedVideo, FrameCache
from unite_sdk.data.crops import centre_crop, multi_scale_crop, random_box
from unite_sdk.data.order import BalancedOrder, Order, generator
from unite_sdk.data.randaugment import draw_operations
from unite_sdk.data.settings import CLEAN, Augmentation
from unite_sdk.training import distributed
from unite_sdk.video.pixels import Pixels, resize_arrays
from unite_sdk.video.sampling import clip_positions, random_positions
from unite_sdk.video.views import Sampling, Views, diverse_order
from unite_sdk.video.workers import map_ahead

_SCORING_BATCH = {"cpu": 8, "cuda": 32}  # views

cv2.setNumThreads(1)  # batches are loaded side by side


@dataclass(frozen=True)
class Scored:
    """The views that a sweep looks at: the `count` most different of those that `predict` averages."""

    clips: int = 1
    crops: int = 1
    count: int = 1


@dataclass(frozen=True)
class Loader:
    cache: FrameCache
    videos: Sequence[CachedVideo]
    frames: int
    size: int
    draws: Mapping[str, tuple[int, ...]]
    """The shapes of each clip's uniform numbers for the network, by their field in a `Batch`."""
    device: torch.device
    seed: int
    scored: Scored = field(default_factory=Scored)

    def subset(self, indices: Sequence[int] | np.ndarray) -> "Loader":
        return replace(self, videos=[self.videos[index] for index in indices])

    def clean(self, indices: Sequence[int], size: int | None = None) -> Batch:
        """The middle frame of each segment, centre-cropped."""
        return self.load(indices, CLEAN, [generator(self.seed, "clean", index) for index in indices], size)

    def views(self, index: int, size: int | None = None) -> Pixels:
        """`[V, T, S, S, 3]`, cut as `predict` cuts them."""
        video = self.videos[index]
        sampling = Sampling(self.frames, size or self.size, self.scored.clips, self.scored.crops)
        order = diverse_order(sampling)[: self.scored.count]
        positions = clip_positions(video.count, self.frames, sampling.clips)[[clip for clip, _ in order]]
        frames = self.cache.read(video, positions.flatten())
        if min(frames.shape[1:3]) != sampling.size:
            frames = resize_arrays(frames, sampling.size)
        clips = frames.reshape(*positions.shape, *frames.shape[1:])
        return Views(clips, sampling).cut([(number, crop) for number, (_, crop) in enumerate(order)])

    def sweep(self, title: str, size: int | None = None) -> Iterator[torch.Tensor]:
        """The views of each video in this process's part, in order, on the device: uint8 `[B, V, T, S, S, 3]`."""
        mine = distributed.shard(range(len(self.videos)))
        each = -(-_SCORING_BATCH[self.device.type] // self.scored.count)
        parts = [mine[start : start + each] for start in range(0, len(mine), each)]
        batches = map_ahead(lambda part: self._tensor(np.stack([self.views(index, size) for index in part])), parts)
        for batch in track(batches, title, len(mine), each=each):
            yield batch.to(self.device, non_blocking=True)

    def load(
        self,
        indices: Sequence[int],
        augmentation: Augmentation,
        generators: Sequence[np.random.Generator],
        size: int | None = None,
    ) -> Batch:
        size = size or self.size
        shape = len(indices), self.frames, size, size, 3
        pixels = torch.empty(shape, dtype=torch.uint8, pin_memory=self._pins)
        for clip, index, rng in zip(pixels.numpy(), indices, generators, strict=True):
            _resize(self._crop(self.videos[index], augmentation, rng), into=clip)

        draws = [self._draws(rng, augmentation, size) for rng in generators]
        columns = {name: np.stack([draw[name] for draw in draws]) for name in draws[0]}
        columns["indices"] = np.array(indices)
        return Batch(
            size=size,
            videos=np.array(indices),
            pixels=pixels,
            operations=columns.pop("operations"),
            may_flip=augmentation.flip,
            may_erase=augmentation.erase > 0,
            **{name: self._tensor(column) for name, column in columns.items()},
        )

    @property
    def _pins(self) -> bool:
        return self.device.type == "cuda"

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        tensor = torch.from_numpy(array)
        return tensor.pin_memory() if self._pins else tensor

    def _crop(self, video: CachedVideo, augmentation: Augmentation, rng: np.random.Generator) -> np.ndarray:
        count = self.frames
        if augmentation.random_frames:
            positions = random_positions(video.count, count, rng)
        else:
            positions = clip_positions(video.count, count, clips=1)[0]
        frames = self.cache.read(video, positions)
        height, width = frames.shape[1:3]
        box = centre_crop(width, height)
        if augmentation.crop == "multi_scale":
            box = multi_scale_crop(rng, width, height)
        elif augmentation.crop == "random":
            box = random_box(rng, width, height, (augmentation.min_area, 1), max_aspect=4 / 3) or box
        left, top, across, down = box
        return frames[:, top : top + down, left : left + across]

    def _draws(self, rng: np.random.Generator, augmentation: Augmentation, size: int) -> dict[str, np.ndarray]:
        operations, strengths = draw_operations(
            rng, augmentation.operations, augmentation.magnitude, augmentation.harsh
        )
        erased = rng.random() < augmentation.erase and random_box(rng, size, size, (0.02, 1 / 3), max_aspect=10 / 3)
        return {
            "flips": np.array(rng.random() < 0.5),
            "operations": operations,
            "strengths": strengths,
            "erase_boxes": np.array(erased or (0, 0, 0, 0)),
            "noise_offsets": np.array(rng.integers(NOISE_OFFSETS)),
        } | {name: rng.random(shape, dtype=np.float32) for name, shape in self.draws.items()}


def _resize(frames: np.ndarray, into: np.ndarray) -> None:
    """Shrinks by area averaging, as evaluation does."""
    size = into.shape[1]
    method = cv2.INTER_AREA if min(frames.shape[1:3]) >= size else cv2.INTER_LINEAR
    for frame, resized in zip(frames, into, strict=True):
        cv2.resize(frame, (size, size), resized, interpolation=method)


class Stream:
    """A loader's videos as an endless, augmented sequence. With `balance_by` labels, classes take turns."""

    def __init__(
        self, loader: Loader, name: str, augmentation: Augmentation, balance_by: np.ndarray | None = None
    ) -> None:
        self._loader, self._name, self._augmentation = loader, name, augmentation
        self._order = (
            Order(loader.seed, name, np.arange(len(loader.videos)))
            if balance_by is None
            else BalancedOrder(loader.seed, name, balance_by)
        )

    def load(self, positions: range) -> Batch:
        generators = [generator(self._loader.seed, self._name, position) for position in positions]
        return self._loader.load([self._order[position] for position in positions], self._augmentation, generators)
