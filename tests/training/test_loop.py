import math

import pytest
import torch

from unite_sdk.errors import UniteError
from unite_sdk.methods.unite.estimate import forward_flops
from unite_sdk.methods.unite.presets import base, paper
from unite_sdk.methods.unite.stages.distill import Distill
from unite_sdk.methods.unite.stages.finetune import Finetune
from unite_sdk.methods.unite.stages.selftrain import SelfTrain
from unite_sdk.models.vit import Architecture
from unite_sdk.training.logs import read_metrics
from unite_sdk.training.loop import train


def run(stage, folder):
    folder.mkdir(exist_ok=True)
    train(stage, folder, folder / "progress", 600)
    return read_metrics(folder)


def test_warm_up_then_cosine():
    rates = [paper().finetune.learning_rate(step, 20_000) for step in (1999, 4000, 12_000, 20_000)]
    assert rates == pytest.approx([1.25e-5, 2.5e-5, 1.3e-5, 1e-6])


def test_layer_wise_decay(make_job):
    names = [
        "head.weight",
        "norm.bias",
        "encoder.blocks.5.fc1.bias",
        "encoder.blocks.0.qkv.weight",
        "encoder.patch_embed.weight",
    ]
    stage = Finetune(make_job({"finetune": {"layer_decay": 0.65, "head_lr": None}, "student.matrix_rate": 0.1}))
    scales = [stage.lr_scale(name, stage.student.get_parameter(name)) for name in names]
    assert scales == pytest.approx([1, 1, 0.65, 0.1 * 0.65**6, 0.1 * 0.65**7])


def test_only_matrices_decay(make_job):
    stage = Finetune(make_job({"student.matrix_rate": 1, "finetune.weight_decay": 0.05}))
    student = stage.student
    decay = {id(p): group["weight_decay"] for group in stage.build_optimiser().param_groups for p in group["params"]}
    watched = [student.head.weight, student.head.bias, student.norm.weight, student.encoder.positions]
    assert [decay[id(parameter)] for parameter in watched] == [0.05, 0, 0, 0]


def test_schedules_follow_the_data_except_the_papers():
    assert [base().selftrain.total_steps(videos) for videos in (10, 1600, 10**6)] == [24, 400, 4000]
    assert {paper().finetune.total_steps(videos) for videos in (10, 10**6)} == {20_000}


def test_arithmetic_matches_the_known_cost_of_the_papers_student():
    shape = Architecture(
        form="umt", width=768, depth=12, heads=12, mlp_width=3072, embed_width=512, patch=16, frames=8, size=224
    )
    assert (forward_flops(shape) / 1e9, forward_flops(shape, 0.8) / 1e9) == pytest.approx((358.8, 58.5), abs=0.2)


@pytest.mark.parametrize("stage", [Distill, Finetune, SelfTrain])
def test_micro_batches_do_not_change_the_run(make_job, tmp_path, stage):
    name, losses = stage.__name__.lower(), []
    for size in (4, 3, 1):
        job = make_job({name: {"steps": 3, "micro_batch": size}, "student.drop_path": 0.3})
        losses.append([row["loss"] for row in run(stage(job), tmp_path / str(size))])
    assert losses[1] == pytest.approx(losses[0], rel=1e-3)
    assert losses[2] == pytest.approx(losses[0], rel=1e-3)


class Poisoned(Finetune):
    def __init__(self, job, steps):
        super().__init__(job)
        self._poisoned, self.weights = steps, []

    def before_step(self, step):
        self._factor = math.nan if step in self._poisoned else 1
        self.weights.append(self.student.head.weight.clone())

    def losses(self, **batches):
        return {"loss": self._factor * super().losses(**batches)["loss"]}


def test_a_non_finite_update_is_skipped(make_job, tmp_path):
    stage = Poisoned(make_job({"finetune.steps": 4}), steps={1})
    assert ["loss" in row for row in run(stage, tmp_path)] == [True, False, True, True]
    assert [torch.equal(*stage.weights[step : step + 2]) for step in range(3)] == [False, True, False]


def test_a_loss_that_stays_non_finite_stops_the_run(make_job, tmp_path):
    with pytest.raises(UniteError, match=r"no longer a number at step 12 .*finetune\.lr"):
        run(Poisoned(make_job(), steps=range(2, 99)), tmp_path)


@pytest.mark.parametrize("stage", [Distill, Finetune, SelfTrain])
@pytest.mark.parametrize("rule", ["fused", "match_and_cons_or_conf"])
def test_a_step_reads_nothing_back_from_the_device(make_job, stage, rule):
    """On `meta`, tensors hold no values: any read-back, or any tensor left on the host, raises."""
    job, meta = (
        make_job({"selftrain.rule": rule, "finetune.augmentation": {"harsh": True, "flip": True}}, "base"),
        torch.device("meta"),
    )
    step = stage(job)
    step.before_step(0)
    for holder in (step, getattr(step, "_source", step)):
        for name, value in list(vars(holder).items()):
            if isinstance(value, torch.Tensor | torch.nn.Module):
                setattr(holder, name, value.to(meta))
    if hasattr(step, "_fused"):
        step._fused = type(step._fused)(*(column.to(meta) for column in step._fused))
    step.losses(**{name: batch.to(meta) for name, batch in step.load(range(32)).items()})["loss"].backward()
    assert step.student.encoder.blocks[0].norm1.weight.grad.is_meta


@pytest.mark.parametrize("stage", [Distill, Finetune, SelfTrain])
def test_losses_survive_half_precision(make_job, stage):
    step = stage(make_job(preset="base"))
    step.before_step(0)
    batches = step.load(range(8))
    with torch.autocast("cpu", torch.bfloat16):
        half = step.losses(**batches)["loss"]
    half.backward()
    assert half.item() == pytest.approx(step.losses(**batches)["loss"].item(), rel=0.2)
