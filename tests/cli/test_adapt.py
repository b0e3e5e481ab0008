import json
import os
import re
import resource
import shutil
import subprocess
import sys

import pytest
import torch
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from unite_sdk import Adapter, Predictor, Run
from unite_sdk.errors import UniteError
from unite_sdk.methods.unite import presets
from unite_sdk.runs import claim
from unite_sdk.training import checkpoints
from unite_sdk.training.logs import read_metrics


def contents(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file() and path.name[0] != "."}


def test_adapt_export_and_predict(finished_run, domains, unite, tmp_path):
    assert {path.name for path in (finished_run / "model").iterdir()} == {
        "manifest.json",
        "model.onnx",
        "model.fused.onnx",
        "model.fp16.onnx",
        "model.fp16.fused.onnx",
        "model.safetensors",
        "statistics.safetensors",
    }
    assert len({path.stat().st_mode for path in (finished_run / "model").iterdir()}) == 1
    assert unite("export", finished_run, "--format", "onnx", "--out", tmp_path / "edge")[:2] == (
        0,
        f"{tmp_path}/edge/model.onnx\n",
    )
    status, output, _ = unite("predict", tmp_path / "edge", domains / "test", "--json")
    assert status == 0
    assert [json.loads(line)["label"] for line in output.splitlines()] == ["left"] * 6 + ["right"] * 6


def test_the_run_is_logged_and_reported(finished_run):
    stages = [row["stage"] for row in read_metrics(finished_run)]
    assert stages == ["distill"] * 4 + ["finetune"] * 40 + ["selftrain"] * 8
    assert len(EventAccumulator(str(finished_run / "tensorboard/finetune")).Reload().Scalars("finetune/loss")) == 40
    accuracy = json.loads((finished_run / "report.json").read_text())["accuracy"]
    assert list(accuracy) == ["zero_shot", "quick", "finetuned", "adapted"]
    assert accuracy["adapted"] == 100
    messages = (finished_run.parent / "stderr").read_text()
    assert "Preset cpu on" in messages
    assert "Expect about" in messages
    assert re.findall(r"^Step (\d) of 8: ", messages, re.MULTILINE) == list("12345678")
    assert "\x1b" not in messages
    assert "Warning" not in messages


def test_quick_exports_the_model_that_a_full_run_starts_from(finished_run, adapt_arguments, domains, unite, tmp_path):
    assert unite(*adapt_arguments, "--quick", "--out", tmp_path / "quick", "--eval", domains / "test")[0] == 0
    report = Run(tmp_path / "quick").report
    assert (report["kept"], read_metrics(tmp_path / "quick")) == ("quick", [])
    assert report["accuracy"] | {"zero_shot": 0} == {"zero_shot": 0, "quick": 100, "finetuned": None, "adapted": 100}

    run = shutil.copytree(finished_run, tmp_path / "full")
    assert "It has averaged, finetune, quick, selftrain-4." in unite("export", run, "--candidate", "../model")[2]
    exported = unite("export", run, "--candidate", "quick", "--precision", "fp32")
    assert exported[:2] == (0, f"{run}/model-quick/model.onnx\n")
    models = tmp_path / "quick", run / "model-quick", run
    quick, candidate, kept = (Predictor(model).predict(domains / "test")[0].probabilities for model in models)
    assert candidate == pytest.approx(quick, rel=1e-3)
    assert kept != pytest.approx(quick, rel=1e-3)


def test_an_unfinished_run_of_version_0_3_resumes_as_it_began(adapt_arguments, unite, tmp_path, monkeypatch):
    def stop(*_):
        raise UniteError("Stopped.")

    with monkeypatch.context() as patch:
        patch.setattr(Adapter, "_select", stop)
        unite(*adapt_arguments, "--out", tmp_path, "--set", "student.trend=false", "--stages", "finetune")
    stored = yaml.safe_load((tmp_path / "config.yaml").read_text())
    del stored["student"]["trend"], stored["student"]["matrix_rate"]
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(stored))
    assert unite(*adapt_arguments[:5], "--out", tmp_path, "--config", tmp_path / "config.yaml")[0] == 0
    assert not Predictor(tmp_path).manifest.architecture["trend"]


def with_target(arguments, target):
    position = arguments.index("--target") + 1
    return [*arguments[:position], target, *arguments[position + 1 :]]


def test_a_finished_run_is_never_overwritten(finished_run, adapt_arguments, domains, unite):
    before, same = contents(finished_run), [*adapt_arguments, "--out", finished_run]
    assert "already finished" in unite(*same)[2]
    for changed, message in (
        ([*same, "--seed", "1"], "seed is 0 there and 1 now"),
        (with_target(same, domains / "test"), "other videos or labels"),
    ):
        status, _, messages = unite(*changed)
        assert status == 1
        assert message in messages
        assert "new `--out`" in messages
    assert contents(finished_run) == before


def test_a_folder_of_other_files_is_left_alone(adapt_arguments, unite, tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    assert "is not a run" in unite(*adapt_arguments, "--out", tmp_path)[2]
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_two_runs_cannot_share_a_folder(adapt_arguments, unite, tmp_path):
    with claim.claimed(tmp_path, presets.cpu()):
        assert "Another run is using" in unite(*adapt_arguments, "--out", tmp_path)[2]


def test_target_names_and_bad_files_do_not_reach_the_model(finished_run, adapt_arguments, domains, unite, tmp_path):
    for number, path in enumerate(sorted((domains / "target").iterdir())):
        folder = tmp_path / "target" / ("left" if number < 6 else "right")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / f"{number:02}<img src=x onerror=alert(1)>.mp4")
    (tmp_path / "target/broken.mp4").touch()
    assert unite(*with_target(adapt_arguments, tmp_path / "target"), "--out", tmp_path / "run")[0] == 0
    assert (tmp_path / "run/model/model.safetensors").read_bytes() == (
        finished_run / "model/model.safetensors"
    ).read_bytes()
    page = (tmp_path / "run/report.html").read_text()
    assert "broken.mp4: the file is empty" in page
    assert "&lt;img src=x" in page
    assert "<img src=x" not in page


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--source", "nowhere"], 1, "nowhere does not exist"),
        (["--set", "finetune.lrr=1"], 2, "Did you mean 'finetune.lr'?"),
        (["--target", "more"], 2, "only once"),
        (["--preset", "paper"], 2, "--student-weights"),
        (["--stages", "pretrain"], 2, "'distill', 'finetune' or 'selftrain'"),
        (["--quick", "--stages", "finetune"], 2, "none of the stages"),
        (["--quick", "--set", "student.trend=false"], 2, "turn off"),
        (["--device", "cuda:9"], 1, "There is no cuda:9"),
        (["--out", os.devnull + "/run"], 1, "Choose another place"),
    ],
)
def test_a_mistake_gets_one_message(adapt_arguments, unite, tmp_path, arguments, status, message):
    result = unite(*adapt_arguments, "--out", tmp_path / "run", *arguments)
    assert result[:2] == (status, "")
    assert message in result[2]
    assert result[2].count("\n") == 1


def test_an_evaluation_set_with_other_classes_is_refused_before_any_work(adapt_arguments, domains, unite, tmp_path):
    shutil.copytree(domains / "test/left", tmp_path / "test/up")
    assert "'up' is not a class" in unite(*adapt_arguments, "--out", tmp_path / "run", "--eval", tmp_path / "test")[2]
    assert not (tmp_path / "run").exists()


def test_no_network_for_the_teacher(adapt_arguments, tmp_path):
    hub = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-m", "unite_sdk", *adapt_arguments[:5], "--out", tmp_path / "run"]
    result = subprocess.run(command, env=os.environ | hub, capture_output=True, text=True)
    assert result.returncode == 1
    assert "teacher=local-dir:FOLDER" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_failed_write_is_explained_and_leaves_no_half_file(adapt_arguments, finished_run, unite, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, limits[1]))  # less than one set of weights
    try:
        status, _, messages = unite(*adapt_arguments, "--out", tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1
    assert "Free some space" in messages
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == []


def test_running_out_of_gpu_memory_names_the_setting(adapt_arguments, unite, tmp_path, monkeypatch):
    def exhaust(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(checkpoints, "train", exhaust)
    assert "micro_batch" in unite(*adapt_arguments, "--out", tmp_path)[2]
