"""The one training loop. A stage is a loss and the batches it needs."""

import time
from abc import ABC, abstractmethod
from contextlib import closing
from pathlib import Path

import torch
from torch import Tensor

from unite_sdk.config import Schedule
from unite_sdk.data.batches import Batch
from unite_sdk.models.student import Student
from unite_sdk.progress import say, track
from unite_sdk.training.checkpoints import Checkpoint
from unite_sdk.training.device import autocast
from unite_sdk.training.logs import StageLog
from unite_sdk.training.optimiser import build_optimiser, learning_rate
from unite_sdk.video.workers import CORES, map_ahead

_LOG_SECONDS = 10
_LOADING_THREADS = min(CORES, 8)


class Stage(ABC):
    name: str
    student: Student
    schedule: Schedule
    steps: int

    @abstractmethod
    def load(self, samples: range) -> dict[str, Batch]:
        """The batches for these positions in the stage's sequence of samples. Runs ahead, in other threads."""

    @abstractmethod
    def losses(self, **batches: Batch) -> dict[str, Tensor]:
        """`loss`, a mean over the samples, and any other means worth logging."""

    def before_step(self, step: int) -> None:  # noqa: B027
        """For work on the whole data set between steps."""


def train(stage: Stage, run: Path, checkpoint_path: Path, checkpoint_seconds: float) -> None:
    student, schedule = stage.student, stage.schedule
    device = next(student.parameters()).device
    optimiser = build_optimiser(student, schedule)
    # Needed for fp16 and exact otherwise. With fused AdamW it skips a non-finite update without a host sync.
    scaler = torch.amp.GradScaler(device.type, init_scale=2.0**10)
    checkpoint = Checkpoint(checkpoint_path, student, optimiser, scaler)
    if done := checkpoint.restore():
        say(f"Resuming {stage.name} after step {done}.")

    steps = range(done, stage.steps)
    loaded = map_ahead(stage.load, (part for step in steps for part in _parts(step, schedule)), _LOADING_THREADS)
    saved = logged = time.monotonic()
    with closing(StageLog(run, stage.name, stage.steps, done)) as log:
        for step in track(steps, stage.name, stage.steps, done):
            stage.before_step(step)
            lr = learning_rate(step, stage.steps, schedule)
            for group in optimiser.param_groups:
                group["lr"] = lr * group["scale"]

            figures: dict[str, Tensor] = {}
            for part in _parts(step, schedule):
                batches = {name: batch.to(device) for name, batch in next(loaded).items()}
                with autocast(device):
                    losses = stage.losses(**batches)
                share = len(part) / schedule.batch
                scaler.scale(share * losses["loss"]).backward()
                figures = {name: figures.get(name, 0) + share * value.detach() for name, value in losses.items()}
            scaler.step(optimiser)
            scaler.update()
            optimiser.zero_grad()

            log.add(step + 1, lr, figures)
            if (now := time.monotonic()) - logged > min(_LOG_SECONDS, checkpoint_seconds):
                log.flush()
                logged = now
                if now - saved > checkpoint_seconds:
                    checkpoint.save(step + 1)
                    saved = time.monotonic()
        log.flush()


def _parts(step: int, schedule: Schedule) -> list[range]:
    """The step's samples, in micro-batches."""
    samples = range(step * schedule.batch, (step + 1) * schedule.batch)
    return [samples[start : start + schedule.micro_batch] for start in range(0, len(samples), schedule.micro_batch)]
