"""How TSM and TA3N are trained, each by a loss and the batches it needs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unite_sdk.data.order import Order, generator
from unite_sdk.methods.handcentric.clips import Clips
from unite_sdk.methods.handcentric.config import HandConfig
from unite_sdk.methods.handcentric.layers import freeze_norms, start_small
from unite_sdk.methods.handcentric.ta3n import Ta3n, attentive_entropy, class_loss, domain_loss
from unite_sdk.methods.handcentric.tsm import Tsm
from unite_sdk.models.student import as_clips
from unite_sdk.runs.schedule import StepSchedule
from unite_sdk.training.stage import Stage

_TARGET_BATCHES = 0.5, 4


def seed_torch(seed: int, name: str, step: int = -1) -> None:
    """Initial weights, dropout and region sampling follow from the seed, as our own draws do."""
    drawn = int(generator(seed, f"{name}/torch", step + 1).integers(1 << 62))
    # `torch.manual_seed` takes a millisecond, to record a traceback for each kind of device that is not in use.
    torch.default_generator.manual_seed(drawn)
    if torch.cuda.is_available():
        torch.cuda.manual_seed_all(drawn)


class HandStage(Stage):
    max_gradient_norm = 20.0
    adam_betas = 0.9, 0.999
    schedule: StepSchedule

    def __init__(self, name: str, network: nn.Module, settings: StepSchedule, samples: int, seed: int) -> None:
        super().__init__(network, settings, samples, settings.batch)
        self.name = name
        self._seed = seed
        self.progress = 0.0

    def optimiser(self, groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
        if self.schedule.optimiser == "adam":
            return torch.optim.Adam(groups, betas=self.adam_betas, fused=True)
        sgd = torch.optim.SGD(groups, momentum=0.9, nesterov=self.schedule.optimiser == "nesterov", fused=True)
        # Fused SGD leaves its momentum uninitialised if the first step overflows and is skipped.
        for group in groups:
            for parameter in group["params"]:
                sgd.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        return sgd

    def before_step(self, step: int) -> None:
        self.progress = (step + 1) / self.steps
        seed_torch(self._seed, self.name, step)


class TrainTsm(HandStage):
    """On the source's labels. The consensus is the mean of the frames' logits."""

    def __init__(
        self, name: str, tsm: Tsm, clips: Clips, labels: Tensor, heads: Sequence[int], config: HandConfig
    ) -> None:
        self._tsm, self._heads = tsm.train(), nn.ModuleList(nn.Linear(tsm.width, classes) for classes in heads)
        start_small([self._heads.to(tsm.first.weight.device)], std=0.001)
        if config.tsm.partial_norm:
            freeze_norms(tsm, skip=1)
        super().__init__(name, nn.ModuleDict({"tsm": tsm, "heads": self._heads}), config.tsm, len(labels), config.seed)
        self._clips, self._labels, self._settings = clips, labels, config.tsm
        self._order = Order(config.seed, name, np.arange(len(labels)))

    def lr_scale(self, name: str, parameter: Tensor) -> float:
        """TSM's policy for SGD. The only biases outside norms are the heads'."""
        if self._settings.optimiser == "adam":
            return 1
        is_flow_stem = self._tsm.is_flow and parameter is self._tsm.first.weight
        return 5 if is_flow_stem else 2 if name.startswith("heads.") and name.endswith("bias") else 1

    def load(self, samples: range) -> dict[str, Tensor]:
        videos, settings = [self._order[position] for position in samples], self._settings
        rngs = [generator(self._seed, self.name, position) for position in samples]
        pixels = [
            self._clips.drawn(video, settings.segments, settings.flip, rng)
            for video, rng in zip(videos, rngs, strict=True)
        ]
        return {"pixels": torch.from_numpy(np.stack(pixels)), "labels": self._labels[videos]}

    def losses(self, **batches: Tensor) -> dict[str, Tensor]:
        features = F.dropout(self._tsm(as_clips(batches["pixels"])), self._settings.dropout)
        return {"loss": class_loss([head(features).mean(dim=1) for head in self._heads], batches["labels"])}


class TrainTa3n(HandStage):
    """On stored features `[videos, T, D]`. Target batches are sized so that both domains' epochs end together."""

    adam_betas = 0.5, 0.99  # momentum makes the adversaries overshoot each other

    def __init__(
        self, name: str, network: Ta3n, source: Tensor, labels: Tensor, target: Tensor, config: HandConfig
    ) -> None:
        super().__init__(name, network.train(), config.ta3n, len(source), config.seed)
        self._ta3n, self._settings = network, config.ta3n
        # PyTorch's indexing would give each loading thread a pool of its own, which spins while the step runs.
        self._source, self._labels, self._target = source.numpy(), labels, target.numpy()
        domains = {"source": source, "target": target}
        self._orders = [Order(config.seed, f"{name}/{key}", np.arange(len(rows))) for key, rows in domains.items()]
        self._targets_each = float(np.clip(len(target) / len(source), *_TARGET_BATCHES)) * network.adapts

    def lr_scale(self, name: str, parameter: Tensor) -> float:
        """Under Adam the features outrun discriminators that learn at their rate, and the game diverges."""
        return 10 if self._settings.optimiser == "adam" and "discriminator" in name else 1

    def load(self, samples: range) -> dict[str, Tensor]:
        sources = [self._orders[0][position] for position in samples]
        edges = (math.floor(edge * self._targets_each) for edge in (samples.start, samples.stop))
        targets = [self._orders[1][position] for position in range(*edges)]
        features = np.concatenate([self._source[sources], self._target[targets]])
        return {"features": torch.from_numpy(features), "labels": self._labels[sources]}

    def losses(self, **batches: Tensor) -> dict[str, Tensor]:
        settings, labels = self._settings, batches["labels"]
        ramp = 2 / (1 + math.exp(-settings.ramp * self.progress)) - 1
        outputs = self._ta3n(batches["features"], [ramp * beta for beta in settings.betas])
        on_classes = class_loss(outputs.heads, labels)
        if not self._ta3n.adapts:
            return {"loss": on_classes}
        on_domains = torch.stack([domain_loss(logits, len(labels)) for logits in outputs[1:]]).sum()
        loss = on_classes + on_domains + settings.gamma * attentive_entropy(outputs)
        return {"loss": loss, "classes": on_classes, "domains": on_domains}
