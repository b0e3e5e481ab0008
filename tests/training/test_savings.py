"""Work and memory that are saved must leave the result alone."""

import pytest
import torch

from unite_sdk.methods.unite.stages.distill import Distill
from unite_sdk.methods.unite.stages.finetune import Finetune
from unite_sdk.methods.unite.stages.selftrain import SelfTrain, target_loss
from unite_sdk.training.logs import read_metrics
from unite_sdk.training.loop import train
from unite_sdk.training.memory import fit_micro_batch


def gradient(stage, samples=range(8)):
    stage.student.zero_grad()
    device = stage.student.head.weight.device
    stage.losses(**{name: batch.to(device) for name, batch in stage.load(samples).items()})["loss"].backward()
    return stage.student.encoder.blocks[0].fc1.bias.grad.clone()


def test_drop_path_drops_a_clips_branches_and_scales_the_others(make_job):
    encoder = make_job({"student.drop_path": 0.5, "student.trend": False}).networks.student.encoder
    clips, draws = torch.rand(3, 4, 3, 32, 32), torch.ones(3, 6, 2)
    draws[1, -1] = 0.4
    *_, before, after = encoder.layers(clips, path_draws=draws)
    assert [torch.equal(*pair) for pair in zip(before, after, strict=True)] == [False, True, False]
    before, after = before.flatten(1, 2), after.flatten(1, 2)
    attended = before + 2 * encoder.last_block._attention(before, 1)
    torch.testing.assert_close(after[::2], (attended + 2 * encoder.last_block._mlp(attended))[::2])


def test_unselected_clips_are_never_run(make_job):
    stage, sizes = SelfTrain(make_job({"selftrain.mask_ratio": 0})), []
    stage.before_step(0)
    batch = stage.load(range(12))["target"]
    labels = stage._fused.at(batch.indices)
    expected = target_loss(stage.student(batch.clips()), labels)
    stage.student.head.register_forward_hook(lambda _, inputs, output: sizes.append(len(output)))
    assert stage.losses(target=batch)["target_loss"].item() == pytest.approx(expected.item(), rel=1e-3)
    assert sizes == [labels.selected.sum()] < [12]


def test_recomputing_and_compiling_keep_the_gradient(make_job):
    stage = Finetune(make_job({"student.drop_path": 0.3}))
    plain = gradient(stage)
    assert [stage.save_memory(), stage.save_memory()] == [True, False]
    torch.testing.assert_close(gradient(stage), plain)
    stage.student.encoder.recompute = False
    stage.student.encoder.blocks[1].compile(backend="aot_eager", fullgraph=True)
    torch.testing.assert_close(gradient(stage), plain)


@pytest.mark.parametrize(("room", "expected"), [(99, (32, False)), (10, (8, False)), (0.5, (4, True))])
def test_the_micro_batch_is_lowered_until_it_fits(make_job, room, expected):
    """With a stand-in for a GPU's memory, in which recomputing makes a clip a tenth of the size."""
    stage = Finetune(make_job())

    def limit(encoder, inputs):
        if len(inputs[0]) * (0.1 if encoder.recompute else 1) > room:
            raise torch.OutOfMemoryError

    stage.student.encoder.register_forward_pre_hook(limit)
    assert (fit_micro_batch(stage, 32, torch.device("cpu")), stage.student.encoder.recompute) == expected
    assert stage.student.head.weight.grad is None


def test_a_target_smaller_than_a_batch_trains(make_job, tmp_path):
    train(SelfTrain(make_job({"selftrain": {"batch": 32, "steps": 1}})), tmp_path, tmp_path / "progress", 600)
    assert read_metrics(tmp_path)[0]["target_loss"] > 0


@pytest.mark.cuda
def test_compiled_blocks_keep_the_gradient_on_a_gpu(make_job):
    job = make_job({"student.drop_path": 0.3}, device="cuda")
    plain = gradient(stage := Finetune(job))
    job.networks.compile()
    assert torch.cosine_similarity(gradient(stage).flatten(), plain.flatten(), dim=0) > 0.999


@pytest.mark.cuda
@pytest.mark.parametrize("kind", [Distill, Finetune, SelfTrain])
def test_a_step_never_waits_for_the_gpu(make_job, tmp_path, kind):
    stage = kind(make_job({kind.__name__.lower(): {"steps": 20, "batch": 16}, "selftrain.rounds": 1}, "base", "cuda"))
    begin = stage.before_step

    def before_step(step):
        begin(step)
        torch.cuda.set_sync_debug_mode("error" if 5 <= step < 19 else "default")

    stage.before_step = before_step
    try:
        train(stage, tmp_path, tmp_path / "progress", 600)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(read_metrics(tmp_path)) == 20
