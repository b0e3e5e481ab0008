"""Training curves, in `metrics.jsonl` and for TensorBoard."""

import json
import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from unite_sdk.common.files import write_text
from unite_sdk.errors import UniteError
from unite_sdk.training.board import Board

METRICS = "metrics.jsonl"
_HOPELESS_STEPS = 10


def read_metrics(run: Path) -> list[dict[str, Any]]:
    rows = []
    with suppress(FileNotFoundError, json.JSONDecodeError):  # a killed run may end in half a line
        for line in (run / METRICS).read_text().splitlines():
            rows.append(json.loads(line))
    return rows


class StageLog:
    """Holds each step's figures on the device until `flush`, the only place where training waits for it."""

    def __init__(self, run: Path, stage: str, steps: int, steps_done: int) -> None:
        self._path, self._stage = run / METRICS, stage
        kept = [row for row in read_metrics(run) if row["stage"] != stage or row["step"] <= steps_done]
        write_text(self._path, "".join(json.dumps(row) + "\n" for row in kept))
        self._board = Board(run / "tensorboard" / stage, first_step=steps_done + 1)
        self._pending: list[tuple[int, float, dict[str, Tensor]]] = []
        self._failures_left = self._patience = min(_HOPELESS_STEPS, steps)

    def add(self, step: int, lr: float, figures: dict[str, Tensor]) -> None:
        self._pending.append((step, lr, figures))

    def flush(self) -> None:
        pending, self._pending = self._pending, []
        if not pending:
            return
        values = torch.stack([torch.stack(list(figures.values())) for _, _, figures in pending]).tolist()
        with self._path.open("a") as file:
            for (step, lr, names), row in zip(pending, values, strict=True):
                finite = {name: value for name, value in zip(names, row, strict=True) if math.isfinite(value)}
                file.write(json.dumps({"stage": self._stage, "step": step, "lr": lr} | finite) + "\n")
                self._board.add(step, {f"{self._stage}/{name}": value for name, value in (finite | {"lr": lr}).items()})
                self._failures_left = self._patience if "loss" in finite else self._failures_left - 1
                if not self._failures_left:
                    raise UniteError(
                        f"The loss is no longer a number at step {step} of {self._stage}. "
                        f"Start a new run with a lower `--set {self._stage}.lr=...`."
                    )
        self._board.flush()

    def close(self) -> None:
        self._board.close()
