"""Labels, a start from an earlier model, a new class, comparison and drift, through the command."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import footage
from unite_sdk import Labeller, Predictor, Run
from unite_sdk.datasets.labels import read_labels, write_labels
from unite_sdk.methods.unite import adapter
from unite_sdk.methods.unite.stages.selftrain import SelfTrain
from unite_sdk.runtime.comparison import mcnemar
from unite_sdk.video.encode import write_video
from unite_sdk.video.identity import Video

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture
def adapt(unite, adapt_arguments, tmp_path, monkeypatch):
    """Tracing a graph takes longer than all the rest, and the weights run without one."""
    monkeypatch.setattr(adapter, "export_model", lambda *_, **__: None)

    def run(*arguments, fails=False):
        status, _, messages = unite("adapt", *adapt_arguments[-4:], "--out", tmp_path / "new", *arguments)
        assert bool(status) == fails, messages
        return messages if fails else Run(tmp_path / "new")

    return run


@pytest.fixture(scope="module")
def falling(tmp_path_factory):
    """Class folders with a class that no model here knows."""
    root = tmp_path_factory.mktemp("falling")
    rng = np.random.default_rng(1)
    for number in range(8):
        frames = footage.sliding_square(True, rng, dark=True).transpose(0, 2, 1, 3).copy()
        write_video(root / ("given" if number < 5 else "test") / "down" / f"{number}.mp4", frames)
    return root


def answers(run, videos):
    return [answer.label for answer in Predictor(run, "torch", fast=True).predict(videos)]


def test_labels_overrule_the_source(adapt, domains, tmp_path):
    """On this camera the person calls each direction by the other's name."""
    swapped = {Video(path): "left" if "right" in path.name else "right" for path in domains.glob("target/[0-3]*")}
    write_labels(tmp_path / "labels.csv", swapped)
    places = "--source", domains / "source", "--target", domains / "target"
    run = adapt(*places, "--labels", tmp_path / "labels.csv", "--quick", "--set", "labels_weight=100")
    assert answers(run, sorted(domains.glob("target/[45]*"))) == ["right", "left", "right", "left"]
    assert (run.report["videos"]["labelled"], run.report["videos"]["target"]) == (8, 12)
    assert read_labels(run.path / "labels.csv") == swapped


def test_self_training_keeps_to_the_labels(make_job):
    job = make_job()
    wrong = 1 - job.scorer.student("quick").probabilities[3].argmax().item()
    job.data.given[3] = wrong
    job.checkpoints.save("finetune")
    stage = SelfTrain(job)
    stage.before_step(0)
    assert [column.item() for column in stage._fused.at(torch.tensor([3]))] == [wrong, True, 3]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["copy.mp4,0.2,0.4,left"], "in both `--labels` and `--eval`"),
        (["other.mp4,0,end,lfet"], "'lfet' is not a class of the model"),
    ],
)
def test_wrong_labels_are_refused_before_any_work(adapt, finished_run, domains, tmp_path, rows, message):
    shutil.copy(domains / "test/left/0.mp4", tmp_path / "copy.mp4")
    shutil.copy(domains / "target/0left.mp4", tmp_path / "other.mp4")
    (tmp_path / "a.csv").write_text("\n".join(["path,start,end,label", *rows]))
    arguments = "--from", finished_run, "--labels", tmp_path / "a.csv", "--eval", domains / "test"
    assert message in adapt(*arguments, fails=True)
    assert not (tmp_path / "new").exists()


def test_a_model_folder_is_all_that_the_next_camera_needs(adapt, model_copy, domains):
    assert not any(str(domains) in path.read_text("latin-1") for path in model_copy.iterdir() if path.is_file())
    assert "--target" in adapt("--from", model_copy, fails=True)
    run = adapt("--from", model_copy, "--target", domains / "test", "--eval", domains / "test")
    assert (run.report["videos"]["source"], run.report["accuracy"]["adapted"]) == (0, 100)
    assert [candidate["name"] for candidate in run.report["candidates"]] == ["quick", "selftrain-4", "averaged"]
    assert (run.model / "statistics.safetensors").exists()


@pytest.mark.parametrize(("version", "flags"), [(1, ["--quick"]), (2, [])])
def test_an_old_model_is_a_start(adapt, domains, falling, version, flags):
    places = "--target", domains / "target", "--labels", falling / "given"
    run = adapt("--from", FIXTURES / f"format-{version}/model", *places, *flags)
    clips = [domains / "test/left/0.mp4", domains / "test/right/0.mp4", falling / "given/down/0.mp4"]
    assert answers(run, clips) == ["left", "right", "down"]


def test_a_new_class_from_labels_alone_and_what_it_changed(adapt, unite, model_copy, domains, falling, tmp_path):
    run = adapt("--from", model_copy, "--labels", falling / "given")
    changes = run.report["start"]
    assert changes["new_classes"] == ["down"]
    assert [(row["had"], row["kept"]) for row in changes["old_classes"].values()] == [(6, 6), (6, 6)]
    assert "What happened to the old classes" in (run.path / "report.html").read_text()

    labelled = shutil.copytree(domains / "test", tmp_path / "labelled")
    shutil.copytree(falling / "test/down", labelled / "down")
    command = "evaluate", run.path, labelled, "--against", model_copy, "--backend", "torch", "--fast"
    result = json.loads(unite(*command, "--json")[1])
    assert (result["model"]["per_class"]["down"], result["gained"]) == (100, 3)
    assert result["lost"] <= 1
    assert result["against"]["per_class"] == {"down": 0, "left": 100, "right": 100}
    assert result["p_value"] == [0.25, 0.625][result["lost"]]
    assert [Path(change["path"]).name for change in result["changed"][:3]] == ["5.mp4", "6.mp4", "7.mp4"]
    assert result["against"]["megabytes"] == (model_copy / "model.safetensors").stat().st_size / 1e6
    assert "do not show that the model differs" in unite(*command)[1]


def test_the_paired_test():
    assert [mcnemar(0, 0), mcnemar(4, 4), mcnemar(6, 0), mcnemar(1, 9)] == [1, 1, 2 / 64, 22 / 1024]


def test_the_random_draw_scores_both_models(adapt, finished_run, domains, tmp_path):
    start = shutil.copytree(finished_run, tmp_path / "start")
    drawn = Labeller(start, n=4, random=True)
    write_labels(drawn.path, {clip: clip.path.stem[1:] for clip in drawn.pick()})
    assert "100.0% of 4 videos right, give or take 30 points" in drawn.summary()
    chosen = Labeller(start, n=12).pick()
    assert len(chosen) == 8
    assert not set(chosen) & read_labels(drawn.path).keys()
    labels = {chosen[0]: "none of these", chosen[1]: chosen[1].path.stem[1:]}
    write_labels(start / "labels.csv", labels)

    run = adapt("--from", start, "--labels", start / "labels.csv", "--quick")
    assert (run.report["evaluation"]["videos"], run.report["accuracy"]["start"]) == (4, 100)
    assert (run.report["negative_windows"], run.report["videos"]["target"]) == (1, 11)
    assert set(Labeller(run, n=12).pick()) == set(chosen[2:])


def test_snapshots_can_be_picked_from_and_a_filled_list_is_safe(unite, model_copy, recording, tmp_path):
    list(Predictor(model_copy).watch(recording[0], snapshots=tmp_path / "snapshots"))
    command = "label", model_copy, tmp_path / "snapshots", "-n", 3, "--csv", tmp_path / "a.csv"
    assert unite(*command)[0] == 0
    (tmp_path / "a.csv").write_bytes((tmp_path / "a.csv").read_bytes().replace(b'""', b'"left"'))
    picked = read_labels(tmp_path / "a.csv")
    assert len(picked) == 3
    assert {clip.path for clip in picked} < set(tmp_path.glob("snapshots/*/*.mp4"))
    assert "would overwrite" in unite(*command)[2]


def test_drift_is_reported_for_the_changed_camera_alone(unite, finished_run, domains, recording, tmp_path):
    shutil.copytree(domains / "target", tmp_path / "same")
    rng = np.random.default_rng(0)
    stripes = np.zeros((48, 64, 3), np.uint8)
    stripes[::4] = stripes[1::4] = (250, 0, 120)
    clips = [stripes ^ footage.sliding_square(True, rng) for _ in range(8)]
    for number, frames in enumerate(clips):
        write_video(tmp_path / "changed" / f"{number}.mp4", frames)
    status, _, messages = unite("predict", finished_run, tmp_path, "--fast")
    (drift,) = [line for line in messages.splitlines() if line.startswith("Drift")]
    assert status == 0
    assert f"unite adapt --from MODEL --target {tmp_path / 'changed'} " in drift

    write_video(tmp_path / "long" / "a.mp4", np.concatenate(clips * 3))
    messages = unite("watch", finished_run, tmp_path / "long", recording[0], "--fast")[2]
    assert [line.split()[1] for line in messages.splitlines() if line.startswith("Drift")] == [str(tmp_path / "long")]
