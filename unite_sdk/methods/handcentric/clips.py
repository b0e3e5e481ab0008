"""Snippets from the cache, and boxed pictures, as the networks take them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unite_sdk.data.cache import CachedVideo, FrameCache
from unite_sdk.data.crops import centre_crop
from unite_sdk.datasets.boxes import Box, VideoBoxes, boxes_of
from unite_sdk.video.decode import Decoded, read_picture, reading
from unite_sdk.video.identity import Video
from unite_sdk.video.pixels import RESIZE, Pixels, Resizer
from unite_sdk.video.sampling import random_positions
from unite_sdk.video.snippets import FLOW, RGB, Snippets, read_snippets
from unite_sdk.video.workers import isolated


class SnippetCache(FrameCache):
    """The frame cache, holding flow too, so that it is computed once."""

    def __init__(self, snippets: Snippets, boxes: VideoBoxes, budget_gb: float) -> None:
        super().__init__(snippets.count, snippets.size, budget_gb)
        self.snippets, self.boxes = snippets, boxes

    def expected_bytes(self, videos: int) -> int:
        return super().expected_bytes(videos) * self.snippets.channels // 3

    def _recipe(self, video: Video) -> tuple[object, ...]:
        return self.snippets, boxes_of(video, self.boxes), RESIZE

    def _decode(self, video: Video) -> Decoded:
        return isolated(read_snippets, video, self.snippets, boxes_of(video, self.boxes))

    def _decode_some(self, video: Video, positions: np.ndarray) -> Pixels:
        return self._decode(video).frames[positions]


@dataclass(frozen=True)
class Clips:
    cache: SnippetCache
    videos: Sequence[CachedVideo]

    def centred(self, index: int) -> Pixels:
        """As the exported model sees the video."""
        frames = self.cache.read(self.videos[index], np.arange(self.videos[index].count))
        left, top, side, _ = centre_crop(frames.shape[2], frames.shape[1])
        return frames[:, top : top + side, left : left + side]

    def drawn(self, index: int, segments: int, may_flip: bool, rng: np.random.Generator) -> Pixels:
        """A random snippet from each segment, under one random square crop."""
        video, side = self.videos[index], self.cache.snippets.size
        frames = self.cache.read(video, random_positions(video.count, segments, rng))
        top, left = rng.integers(np.array(frames.shape[1:3]) - side + 1)
        crop = frames[:, top : top + side, left : left + side]
        return flipped(crop, self.cache.snippets.flow != "none") if may_flip and rng.random() < 0.5 else crop

    def any_frame(self, rng: np.random.Generator) -> Pixels:
        video = self.videos[int(rng.integers(len(self.videos)))]
        return self.cache.read(video, rng.integers(video.count, size=1))[0, ..., RGB]


def flipped(snippets: Pixels, has_flow: bool) -> Pixels:
    """In a mirror, sideways flow runs the other way."""
    mirrored = snippets[:, :, ::-1].copy()
    if has_flow:
        mirrored[..., FLOW][..., ::2] = 255 - mirrored[..., FLOW][..., ::2]
    return mirrored


def read_boxed_picture(path: Path, boxes: Sequence[Box], short_side: int) -> tuple[Pixels, np.ndarray]:
    """At the size of the videos' frames, so that the detector trains on the sharpness that it will get."""
    resize = Resizer(short_side)
    with reading(path):
        picture = resize(read_picture(path))
    scales = np.tile(np.divide(picture.shape[1::-1], resize.upright_size), 2)
    return picture, np.array(boxes).reshape(-1, 4) * scales
