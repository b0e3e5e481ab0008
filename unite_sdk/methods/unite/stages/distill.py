"""Stage 1: the student, seeing a few patches of each clip, matches the teacher's features for them."""

import math
from collections import deque
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from unite_sdk.data.batches import Batch
from unite_sdk.data.loader import Stream
from unite_sdk.methods.unite.stages.base import StudentStage
from unite_sdk.methods.unite.stages.job import Job
from unite_sdk.models.masks import visible_count
from unite_sdk.training.device import autocast

_FITTING_TOKENS_PER_CHANNEL = 16


def alignment_loss(student: Tensor, teacher: Tensor) -> Tensor:
    """L_UMT: the squared distance between unit vectors, 2 - 2 cos, averaged over layers and visible tokens."""
    return F.mse_loss(student, teacher, reduction="none").sum(dim=-1).mean()


class Distill(StudentStage):
    name = "distill"

    def __init__(self, job: Job) -> None:
        config, networks, domains = job.config, job.networks, job.domains
        self._settings, self._teacher, self._decoders = config.distill, networks.guide, networks.decoders
        source, target = list(domains.source.videos), list(domains.target.videos)
        videos = {"target": target, "source": source, "both": source + target}[config.distill.domains]
        super().__init__(job, config.distill, len(videos))
        self._stream = Stream(replace(domains.target, videos=videos), self.name, config.distill.augmentation)
        if not self._decoders.is_fitted:
            self._fit_decoders(domains.target.device)

    def load(self, samples: range) -> dict[str, Batch]:
        return {"batch": self._stream.load(samples)}

    def losses(self, **batches: Batch) -> dict[str, Tensor]:
        batch = batches["batch"]
        layers, visible, targets = self._encode(batch, batch.path_draws)
        return {"loss": alignment_loss(self._decoders(layers, self.student.encoder.positions_of(visible)), targets)}

    def _encode(self, batch: Batch, path_draws: Tensor | None) -> tuple[list[Tensor], Tensor, Tensor]:
        """The student's aligned layers, the patches that it saw, and the teacher's embeddings of those."""
        clips, count = batch.clips(), self._settings.layers
        with torch.no_grad():
            teacher_layers, attention = self._teacher(clips, count)
            visible = self._sample_visible(attention, batch.mask_draws, self._settings.mask_ratio)
            # A student with CLS tokens classifies from them, so they must not drift either.
            with_cls = self.student.encoder.has_cls
            targets = torch.stack([self._teacher.targets(tokens, visible, with_cls) for tokens in teacher_layers])
        return list(deque(self.student.encoder.layers(clips, visible, path_draws), maxlen=count)), visible, targets

    @torch.no_grad()
    def _fit_decoders(self, device: torch.device) -> None:
        architecture = self.student.architecture
        tokens_per_clip = architecture.frames * visible_count(architecture.grid**2, self._settings.mask_ratio)
        inputs, outputs = [], []
        for start in range(0, math.ceil(_FITTING_TOKENS_PER_CHANNEL * architecture.width / tokens_per_clip), 4):
            with autocast(device):
                layers, _, targets = self._encode(self._stream.load(range(start, start + 4)).to(device), None)
            inputs.append(torch.stack(layers).flatten(1, -2).float())
            outputs.append(targets.flatten(1, -2))
        self._decoders.fit(torch.cat(inputs, dim=1), torch.cat(outputs, dim=1))
