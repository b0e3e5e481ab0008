"""The one training loop. A stage is a loss and the batches it needs."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from unite_sdk.common.cores import CORES
from unite_sdk.common.progress import say, track
from unite_sdk.training import distributed
from unite_sdk.training.device import autocast
from unite_sdk.training.logs import StageLog
from unite_sdk.training.memory import fit_micro_batch
from unite_sdk.training.stage import Stage
from unite_sdk.training.state import TrainingState
from unite_sdk.video.workers import map_ahead

_LOG_SECONDS = 10
_LOADING_THREADS = min(CORES, 8)


def train(stage: Stage, run: Path, state_path: Path, checkpoint_seconds: float) -> None:
    device = next(stage.network.parameters()).device
    world_size = distributed.world_size()
    optimiser = stage.build_optimiser()
    # Needed for fp16 and exact otherwise. With a fused optimiser it skips a non-finite update without a host sync.
    scaler = torch.amp.GradScaler(device.type, init_scale=2.0**10)
    state = TrainingState(state_path, stage.network, optimiser, scaler)
    if done := state.restore():
        say(f"Resuming {stage.name} after step {done}.")
    steps = range(done, stage.steps)
    micro_batch = min(stage.micro_batch, math.ceil(stage.batch / world_size))
    if device.type == "cuda" and steps:
        stage.before_step(done)
        micro_batch = fit_micro_batch(stage, micro_batch, device)

    def parts(step: int) -> list[range]:
        """This process's samples of the step, in micro-batches."""
        mine = distributed.shard(range(step * stage.batch, (step + 1) * stage.batch))
        return [mine[start : start + micro_batch] for start in range(0, len(mine), micro_batch)]

    objective = _Objective(stage, device)
    # A stage need not use every weight.
    synced = DistributedDataParallel(objective, find_unused_parameters=True) if world_size > 1 else objective
    loaded = map_ahead(stage.load, (part for step in steps for part in parts(step)), _LOADING_THREADS)
    saved = logged = time.monotonic()
    with closing(StageLog(run, stage.name, stage.steps, done)) if distributed.is_rank_zero() else nullcontext() as log:
        for step in track(steps, stage.name, stage.steps, done):
            stage.before_step(step)
            figures = _accumulate(synced, scaler, loaded, [len(part) / stage.batch for part in parts(step)])
            _update(stage, optimiser, scaler, lr := stage.schedule.learning_rate(step, stage.steps))
            if not log:
                continue
            log.add(step + 1, lr, figures)
            if (now := time.monotonic()) - logged > min(_LOG_SECONDS, checkpoint_seconds):
                log.flush()
                logged = now
                if now - saved > checkpoint_seconds:
                    state.save(step + 1)
                    saved = time.monotonic()
        if log:
            log.flush()


class _Objective(nn.Module):
    """A stage's losses as one forward pass, which is what DDP needs."""

    def __init__(self, stage: Stage, device: torch.device) -> None:
        super().__init__()
        self.network, self._stage, self._device = stage.network, stage, device

    def forward(self, batches: Mapping[str, Any]) -> dict[str, Tensor]:
        on_device = {name: batch.to(self._device) for name, batch in batches.items()}
        with autocast(self._device):
            return self._stage.losses(**on_device)


def _accumulate(
    objective: nn.Module, scaler: torch.amp.GradScaler, loaded: Iterator[Mapping[str, Any]], shares: list[float]
) -> dict[str, Tensor]:
    """The gradient of the whole batch, of which each micro-batch is a share, and the batch's mean figures."""
    sums = []
    for number, share in enumerate(shares, start=1):
        with (
            objective.no_sync()
            if isinstance(objective, DistributedDataParallel) and number < len(shares)
            else nullcontext()
        ):
            losses = objective(next(loaded))
            scaler.scale(distributed.world_size() * share * losses["loss"]).backward()  # DDP averages over processes
        sums.append(share * torch.stack([value.detach().float() for value in losses.values()]))
    return dict(zip(losses, distributed.all_reduce(torch.stack(sums).sum(dim=0)), strict=True))


def _update(stage: Stage, optimiser: torch.optim.Optimizer, scaler: torch.amp.GradScaler, lr: float) -> None:
    for group in optimiser.param_groups:
        group["lr"] = lr * group["scale"]
    if stage.max_gradient_norm:
        scaler.unscale_(optimiser)
        nn.utils.clip_grad_norm_(stage.network.parameters(), stage.max_gradient_norm)
    scaler.step(optimiser)
    scaler.update()
    optimiser.zero_grad()
