"""How the detector is trained: on the source alone, with MEAA, or on its own boxes in the target.

Shapes: pictures uint8 [N, height, width, 3]; their boxes [N, K, 4], filled up with empty ones.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torchvision.ops import box_area

from unite_sdk.data.order import Order, generator
from unite_sdk.datasets.boxes import Box
from unite_sdk.methods.handcentric.clips import read_boxed_picture
from unite_sdk.methods.handcentric.config import HandConfig
from unite_sdk.methods.handcentric.detector import HandDetector
from unite_sdk.methods.handcentric.layers import freeze_norms
from unite_sdk.methods.handcentric.meaa import Discriminators
from unite_sdk.methods.handcentric.pictures import mirrored, padded, random_square, recoloured
from unite_sdk.methods.handcentric.stages import HandStage
from unite_sdk.methods.handcentric.teacher import Teacher
from unite_sdk.models.student import as_clips
from unite_sdk.video.pixels import Pixels

_SOURCE_ONLY_SHARE = 2 / 3
_FRAMES_TO_FOCUS = 16
_TARGET_WEIGHT = 0.5
_TEACHER_MEMORY = 0.1
"""As a share of the steps."""


class TrainDetector(HandStage):
    """Each sample pairs a boxed source picture with an unlabelled target frame. An epoch sees each picture twice."""

    def __init__(
        self,
        detector: HandDetector,
        pictures: Mapping[Path, Sequence[Box]],
        draw_target: Callable[[np.random.Generator], Pixels],
        config: HandConfig,
    ) -> None:
        self._detector, self._settings = detector.train(), config.detector
        freeze_norms(detector.resnet)
        detector.resnet.conv1.requires_grad_(False)
        self._partner = self._new_partner()
        network = nn.ModuleList([detector, self._partner]).to(next(detector.parameters()).device)
        super().__init__("detector", network, self._settings, 2 * len(pictures), config.seed)
        self._pictures, self._draw_target = list(pictures.items()), draw_target
        self._order, self._size = Order(config.seed, self.name, np.arange(len(pictures))), config.size
        self._source_zoom = 1.0

    def load(self, samples: range) -> dict[str, Tensor]:
        drawn = [self._sample(position) for position in samples]
        return {name: torch.from_numpy(padded([sample[name] for sample in drawn])) for name in drawn[0]}

    def losses(self, **batches: Tensor) -> dict[str, Tensor]:
        detector = self._detector
        source = detector.look(_as_pictures(batches["source"]), self._source_zoom)
        detection, regions = detector.detection_loss(source, _filled(self._source_zoom * batches["boxes"]))
        if not self._settings.has_meaa:
            return {"loss": detection}
        target = detector.look(_as_pictures(batches["target"]))
        on_source = self._partner(source.levels, source.pulled, regions, 0)
        on_target = self._partner(target.levels, target.pulled, detector.describe(target, detector.propose(target)), 1)
        terms = {name: on_source[name] + on_target[name] for name in on_source}
        domain = torch.stack(list(terms.values())).sum()
        return {"loss": detection + self._settings.domain_weight * domain, "detection": detection} | terms

    def _new_partner(self) -> nn.Module:
        """What only training needs. An interrupted run holds discriminators even without MEAA."""
        return Discriminators(self._detector.channels, self._detector.region_width, self._settings.context)

    def _sample(self, position: int) -> dict[str, np.ndarray]:
        rng = generator(self._seed, self.name, position)
        picture, boxes = read_boxed_picture(*self._pictures[self._order[position]], self._size)
        if rng.random() < 0.5:
            picture, boxes = picture[:, ::-1], mirrored(torch.from_numpy(boxes), picture.shape[1]).numpy()
        sample: dict[str, np.ndarray] = {"source": picture, "boxes": boxes.astype(np.float32)}
        if self._settings.adapt:
            sample |= self._target_views(self._draw_target(rng)[:, :: rng.choice([1, -1])], rng)
        return sample

    def _target_views(self, frame: Pixels, rng: np.random.Generator) -> dict[str, Pixels]:
        return {"target": frame}


class SelfTrainDetector(TrainDetector):
    """A copy of the detector trains, and the detector is its running mean and its teacher.

    At first the copy is the plain detector, step for step. Later its steps take turns: it must also find the hands that
    the teacher marks in the target, in a recoloured mirror image, or it sees the source's hands at the target's size.
    """

    def __init__(self, detector: HandDetector, *others: Any) -> None:
        student = copy.deepcopy(detector)
        self._teacher, self._is_taught = Teacher(detector), False
        super().__init__(student, *others)

    def before_step(self, step: int) -> None:
        super().before_step(step)
        self._teacher.follow(self._detector, 1 / min(step + 1, max(_TEACHER_MEMORY * self.steps, 1)))
        first = int(_SOURCE_ONLY_SHARE * self.steps)
        self._is_taught = step in range(first, self.steps, 2)  # at every step it loses hands in the source
        if step == first:
            frames = self.load(range(_FRAMES_TO_FOCUS))["original"]
            self._teacher.focus(_as_pictures(frames.to(self._teacher.zoom.device)))
        self._source_zoom = 1 / self._teacher.zoom.item() if step > first and not self._is_taught else 1

    def losses(self, **batches: Tensor) -> dict[str, Tensor]:
        on_source = super().losses(**batches)["loss"]
        marked = _filled(self._teacher(_as_pictures(batches["original"]))) if self._is_taught else []
        # A frame with nothing marked is more often a miss than a frame without hands.
        kept = [number for number, boxes in enumerate(marked) if len(boxes)]
        on_target, share = torch.zeros_like(on_source), len(kept) / len(batches["target"])
        if kept:
            target = self._detector.look(_as_pictures(batches["target"][kept]))
            boxes = [mirrored(marked[number], batches["target"].shape[2]) for number in kept]
            on_target = share * self._detector.detection_loss(target, boxes)[0]
        figures = {"source": on_source, "target": on_target, "marked": on_source.new_tensor(share)}
        return {"loss": on_source + _TARGET_WEIGHT * on_target} | figures

    def _new_partner(self) -> nn.Module:
        return self._teacher

    def _target_views(self, frame: Pixels, rng: np.random.Generator) -> dict[str, Pixels]:
        square = random_square(frame, rng)
        return {"original": square, "target": recoloured(square[:, ::-1], rng)}


def _as_pictures(pixels: Tensor) -> Tensor:
    return as_clips(pixels[None])[0]


def _filled(boxes: Tensor) -> list[Tensor]:
    """Each picture's boxes but for the empty ones."""
    return [own[box_area(own) > 0] for own in boxes]
