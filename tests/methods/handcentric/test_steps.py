"""What a GPU's overflows and memory trials do to a stage with SGD and batch norms."""

import copy
import math

import pytest
import torch

from unite_sdk.methods.handcentric.stages import HandStage
from unite_sdk.runs.schedule import StepSchedule
from unite_sdk.training.loop import train
from unite_sdk.training.memory import fit_micro_batch


class Regression(HandStage):
    def __init__(self, optimiser="sgd", steps=2, overflows=False):
        torch.manual_seed(0)
        network = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2))
        schedule = StepSchedule(batch=4, epochs=1, steps=steps, lr=0.1, warmup=0, drops=(), optimiser=optimiser)
        super().__init__("regression", network, schedule, 4, seed=0)
        self._factors = [math.inf] * overflows + [1] * steps

    def load(self, samples):
        return {"values": torch.arange(12.0).view(4, 3).sin()}

    def losses(self, values):
        return {"loss": self._factors.pop(0) * (self.network(values) - values[:, :2]).square().mean()}


@pytest.mark.parametrize("optimiser", ["sgd", "nesterov"])
def test_sgd_survives_an_overflow_in_its_first_step(tmp_path, monkeypatch, optimiser):
    monkeypatch.setattr(torch, "empty_like", lambda like: torch.full_like(like, 1e33))  # as unwritten memory may be
    stages = Regression(optimiser, steps=3, overflows=True), Regression(optimiser, steps=2)
    for stage in stages:
        train(stage, tmp_path, tmp_path / "progress", 600)
    torch.testing.assert_close(*(list(stage.network.parameters()) for stage in stages))
    assert not torch.equal(stages[0].network[1].weight, torch.ones(2))


def test_the_memory_trial_leaves_batch_norms_alone():
    stage = Regression()
    before = copy.deepcopy(stage.network.state_dict())
    assert fit_micro_batch(stage, 4, torch.device("cpu")) == 4
    torch.testing.assert_close(stage.network.state_dict(), before, atol=0, rtol=0)
