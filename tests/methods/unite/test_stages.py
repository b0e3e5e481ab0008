"""Each stage, preset and rule through the real loop, on tiny networks."""

import math

import open_clip
import pytest
import torch

import tiny
from unite_sdk.methods.unite.stages.distill import Distill
from unite_sdk.methods.unite.stages.finetune import Finetune
from unite_sdk.methods.unite.stages.selftrain import SelfTrain
from unite_sdk.training.logs import read_metrics
from unite_sdk.training.loop import train

SHORT = {"distill.steps": 2, "finetune.steps": 2, "selftrain.steps": 2}


def losses_of(stage, folder):
    train(stage, folder, folder / f"{stage.name}.progress", 600)
    return [row["loss"] for row in read_metrics(folder) if row["stage"] == stage.name]


def preset_changes(preset, folder, layout="pretraining"):
    if preset == "paper":
        torch.save(tiny.umt_checkpoint(layout), folder / "umt.pth")
        return {"student.weights": str(folder / "umt.pth")}
    return (
        {"student.weights": tiny.write_clip(folder, patch=32, seed=1), "student.size": 64} if preset == "edge" else {}
    )


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("preset", ["cpu", "edge", "base", "paper"])
def test_every_preset_trains_the_whole_student_in_every_stage(make_job, tmp_path, preset, device):
    job = make_job(SHORT | preset_changes(preset, tmp_path), preset, device)
    first_layer, teacher = (
        job.networks.student.encoder.patch_embed.weight,
        job.networks.guide.encoder.patch_embed.weight,
    )
    frozen = teacher.clone()
    for stage in (Distill, Finetune, SelfTrain):
        before = first_layer.clone()
        assert all(map(math.isfinite, losses_of(stage(job), tmp_path)))
        assert not torch.equal(first_layer, before)
    assert torch.equal(teacher, frozen)


@pytest.mark.parametrize("preset", ["cpu", "paper"])
def test_distillation_lowers_its_loss(make_job, tmp_path, preset):
    changes = {"distill": {"steps": 30, "lr": 1e-3}} | preset_changes(preset, tmp_path)
    losses = losses_of(Distill(make_job(changes, preset)), tmp_path)
    assert sum(losses[-5:]) < 0.9 * sum(losses[:5])


@pytest.mark.parametrize(("preset", "layout"), [("edge", None), ("paper", "finetuned")])
def test_missing_decoders_are_fitted_before_training(make_job, tmp_path, preset, layout):
    stage = Distill(make_job(preset_changes(preset, tmp_path, layout), preset))
    assert stage.losses(**stage.load(range(1000, 1008)))["loss"] < 0.5  # unrelated vectors give 2


@pytest.mark.parametrize(("choice", "videos"), [("target", 12), ("source", 12), ("both", 24)])
def test_table_5_chooses_the_distilled_videos(make_job, choice, videos):
    stage = Distill(make_job({"distill.domains": choice}))
    batch = stage.load(range(videos))["batch"]
    bright = (batch.clips().amax(dim=(1, 2, 3, 4)) > 0.5).sum()
    assert len(batch.indices.unique()) == videos
    assert bright == (0 if choice == "target" else 12)


@pytest.mark.parametrize("rule", ["match_or_conf", "cons", "cons_or_conf", "cons_and_conf", "match_and_cons_or_conf"])
def test_every_rule_of_the_paper_trains(make_job, tmp_path, rule):
    losses = losses_of(SelfTrain(make_job(SHORT | {"selftrain.rule": rule})), tmp_path)
    assert len(losses) == 2
    assert all(map(math.isfinite, losses))


def test_on_clean_views_the_teacher_runs_once_per_video(make_job, tmp_path):
    job, frames = make_job(preset_changes("paper", tmp_path), "paper"), []
    for teacher in (job.networks.guide, job.networks.labeller.teacher):
        teacher.encoder.patch_embed.register_forward_hook(lambda _, inputs, output: frames.append(len(output)))
    losses_of(SelfTrain(job), tmp_path)
    assert sum(frames) == 12 * 4


def test_any_open_clip_model_can_be_the_teacher_that_labels(make_job, tiny_clip, tmp_path):
    """This one is a ResNet, with no patches and its own input size and statistics."""
    teacher = tiny.write_resnet_clip(tmp_path)
    job = make_job(SHORT | {"teacher": teacher, "student.weights": tiny_clip, "student.normalise_exposure": False})
    reference = open_clip.create_model(teacher).eval()
    frames = job.domains.target.clean([0], 96).clips()[0]
    embeddings = reference.encode_image((frames - 0.5) / 0.25, normalize=True)
    text = reference.encode_text(open_clip.tokenize([group[0] for group in job.descriptions.prompts]), normalize=True)
    expected = (100 * embeddings @ text.T).softmax(dim=1).mean(dim=0)
    torch.testing.assert_close(job.scorer.teacher.probabilities[0], expected, atol=1e-4, rtol=0)
    for stage in (Distill, Finetune, SelfTrain):
        assert all(map(math.isfinite, losses_of(stage(job), tmp_path)))
