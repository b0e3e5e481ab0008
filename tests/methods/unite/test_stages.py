"""Each stage, preset and rule through the real loop, on tiny networks."""

import math

import open_clip
import pytest
import torch

import tiny
from unite_sdk.methods.unite.prompts import class_prompts
from unite_sdk.methods.unite.stages import features
from unite_sdk.methods.unite.stages.distill import Distill
from unite_sdk.methods.unite.stages.finetune import Finetune
from unite_sdk.methods.unite.stages.selftrain import SelfTrain
from unite_sdk.training.logs import read_metrics
from unite_sdk.training.loop import train
from unite_sdk.video.views import Sampling, diverse_order, open_views

SHORT = {"distill.steps": 2, "finetune.steps": 2, "selftrain.steps": 2}


def losses_of(stage, folder):
    train(stage, folder, folder / f"{stage.name}.progress", 600)
    return [row["loss"] for row in read_metrics(folder) if row["stage"] == stage.name]


def preset_changes(preset, folder, layout="pretraining"):
    if preset == "paper":
        torch.save(tiny.umt_checkpoint(layout), folder / "umt.pth")
        return {"student.weights": str(folder / "umt.pth")}
    if preset == "averaging":  # a student with coarser patches than its guide, and no map to it
        return {"student": {"weights": tiny.write_clip(folder, patch=32, seed=1), "size": 64, "trend": False}}
    return {}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("preset", ["cpu", "edge", "base", "paper"])
def test_every_stage_trains_the_norms_and_only_the_paper_the_matrices(make_job, tmp_path, preset, device):
    job = make_job(SHORT | preset_changes(preset, tmp_path), preset, device)
    block, teachers = job.networks.student.encoder.blocks[0], job.networks.guide.encoder.blocks[0]
    frozen = teachers.norm1.weight.clone()
    for stage in (Distill, Finetune, SelfTrain):
        norm, matrix = block.norm1.weight.clone(), block.qkv.weight.clone()
        assert all(map(math.isfinite, losses_of(stage(job), tmp_path)))
        assert not torch.equal(block.norm1.weight, norm)
        assert torch.equal(block.qkv.weight, matrix) == (preset != "paper")
    assert torch.equal(teachers.norm1.weight, frozen)


def test_a_umt_student_can_read_trends_too(make_job, tmp_path):
    job = make_job(preset_changes("paper", tmp_path) | {"student.form": "umt"})
    assert job.networks.student.head.weight.any()
    assert all(map(math.isfinite, losses_of(SelfTrain(job), tmp_path)))


@pytest.mark.parametrize("preset", ["cpu", "paper"])
def test_distillation_lowers_its_loss(make_job, tmp_path, preset):
    changes = {"distill": {"steps": 30, "lr": 1e-3}} | preset_changes(preset, tmp_path)
    stage = Distill(make_job(changes, preset))
    unseen = stage.load(range(1000, 1024))
    before = stage.losses(**unseen)["loss"]
    losses_of(stage, tmp_path)
    assert stage.losses(**unseen)["loss"] < 0.95 * before


@pytest.mark.parametrize(("preset", "layout"), [("averaging", None), ("paper", "finetuned")])
def test_missing_decoders_are_fitted_before_training(make_job, tmp_path, preset, layout):
    stage = Distill(make_job(preset_changes(preset, tmp_path, layout), preset.replace("averaging", "cpu")))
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
        teacher.encoder.patch_embed.register_forward_hook(lambda _, inputs, output: frames.append(len(output) * 4))
    losses_of(SelfTrain(job), tmp_path)
    assert sum(frames) == (12 + 12) * 4  # the target, and the source for its trust


def test_any_open_clip_model_can_be_the_teacher_that_labels(make_job, tiny_clip, tmp_path):
    """This one is a ResNet, with no patches and its own input size and statistics."""
    teacher = tiny.write_resnet_clip(tmp_path)
    job = make_job(SHORT | {"teacher": teacher, "student.weights": tiny_clip, "student.normalise_exposure": False})
    reference = open_clip.create_model(teacher).eval()
    frames = torch.from_numpy(job.domains.target.views(0, 96)).flatten(0, 1).permute(0, 3, 1, 2) / 255
    embeddings = reference.encode_image((frames - 0.5) / 0.25, normalize=True)
    sentences = [group[0] for group in class_prompts(job.config, job.data.classes)]
    text = reference.encode_text(open_clip.tokenize(sentences), normalize=True)
    expected = (100 * embeddings @ text.T).softmax(dim=1).mean(dim=0)
    torch.testing.assert_close(job.scorer.teacher.probabilities[0], expected, atol=1e-4, rtol=0)
    for stage in (Distill, Finetune, SelfTrain):
        assert all(map(math.isfinite, losses_of(stage(job), tmp_path)))


def test_the_frozen_student_speaks_for_a_teacher_with_its_weights(make_job):
    spoken_for = make_job({"student.size": 64}).scorer.teacher
    asked = make_job({"student.size": 64, "selftrain.rule": "match_or_conf"}).scorer.teacher
    assert (spoken_for.attention is None, asked.attention is None) == (True, False)
    torch.testing.assert_close(spoken_for.embeddings, asked.embeddings, atol=2e-3, rtol=0)


def test_scores_rest_on_the_views_that_predict_cuts(make_job):
    target = make_job({"cache.short_side": 32}).domains.target
    sampling = Sampling(frames=4, size=32)
    chosen = diverse_order(sampling)[:3]
    assert sorted(crop for _, crop in chosen) == [0, 1, 2]
    assert (target.views(0) == open_views(target.videos[0].video, sampling).cut(chosen)).all()


def test_features_are_computed_once_for_all_runs(make_job, monkeypatch):
    head = make_job().networks.student.head.weight
    monkeypatch.setattr(features, "over_videos", None)
    torch.testing.assert_close(make_job({"seed": 1}).networks.student.head.weight, head, atol=1e-3, rtol=0)
    with pytest.raises(TypeError):  # other pixels do need the network
        make_job({"cache.short_side": 40})
