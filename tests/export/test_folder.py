"""Model folders as they are copied, slimmed, shared and linked."""

import json
import shutil
import subprocess
import sys

import pytest

from unite_sdk import Predictor, Run, UniteError
from unite_sdk.export import folder
from unite_sdk.runs.inputs import read_inputs
from unite_sdk.runtime.backends.providers import OPENVINO
from unite_sdk.runtime.manifest import ModelFolder


def test_a_slim_model_holds_one_precision_and_runs_it(quantised, domains, unite, tmp_path):
    slim = tmp_path / "slim"
    assert unite("export", quantised, "--slim", "--precision", "int8", "--out", slim)[:2] == (0, f"{slim}\n")
    assert {path.name for path in slim.iterdir()} == {"manifest.json", "model.int8.onnx", "model.int8.fused.onnx"}
    answers = [Predictor(slim, device="cpu"), Predictor(quantised, device="cpu", precision="int8")]
    assert answers[0].predict(domains / "test/left/0.mp4") == answers[1].predict(domains / "test/left/0.mp4")
    assert "is a slim model" in unite("predict", slim, domains / "test", "--precision", "fp32")[2]


@pytest.mark.parametrize(("matches", "graph"), [([], "model.onnx"), (["int8"], "model.int8.onnx")])
def test_a_slim_model_is_int8_only_if_that_passed(quantised, tmp_path, matches, graph):
    model = ModelFolder.open(shutil.copytree(quantised, tmp_path / "model"))
    model.manifest.matches_fp32 = matches
    model.save()
    assert (Run(model.path).export(slim=True) / graph).exists()


@pytest.mark.skipif("bf16" not in OPENVINO.precisions("cpu") or not OPENVINO.is_installed, reason="no bf16 here")
def test_a_slim_bf16_model_is_checked(model_copy, domains):
    slim = Run(model_copy).export(slim=True, precision="bf16", videos=domains / "target", device="cpu")
    assert ModelFolder.open(slim).manifest.checks["bf16"].videos == 12


def test_a_slim_bf16_model_cannot_skip_its_check(model_copy):
    with pytest.raises(UniteError, match="checked on real videos"):
        Run(model_copy).export(slim=True, precision="bf16")


def test_slimming_never_replaces_a_full_model(model_copy, finished_run):
    before = (model_copy / "manifest.json").read_bytes()
    for origin in (model_copy, finished_run):
        with pytest.raises(UniteError, match="is not empty"):
            Run(origin).export(out=model_copy, slim=True)
    assert (model_copy / "manifest.json").read_bytes() == before


def test_two_exports_at_once_keep_both_graphs(model_copy, domains):
    command = [sys.executable, "-m", "unite_sdk", "export", model_copy, "--videos", domains / "target", "--precision"]
    exports = [subprocess.Popen([*command, precision]) for precision in ("int8", "fp8")]
    assert [export.wait() for export in exports] == [0, 0]
    model = ModelFolder.open(model_copy)
    assert model.verified("model.int8.onnx") != model.verified("model.fp8.onnx")
    assert {"int8", "fp8"} <= set(model.manifest.references)


@pytest.mark.parametrize("arguments", [{"precision": "fp16"}, {"slim": True}, {"format": "triton"}])
def test_an_interrupted_export_can_be_repeated(finished_run, domains, tmp_path, monkeypatch, arguments):
    def interrupt(_, destination):
        destination.write_bytes(b"half")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(folder.shutil, "copyfile", interrupt)
        Run(finished_run).export(out=tmp_path, **arguments)
    Run(finished_run).export(out=tmp_path, **arguments)
    if arguments.get("format") == "triton":
        assert [path.name for path in tmp_path.iterdir()] == ["unite"]
    else:
        assert Predictor(tmp_path).predict(domains / "test/left/0.mp4").label == "left"


def test_another_model_is_not_exported_over(finished_run, model_copy):
    other = ModelFolder.open(model_copy)
    other.manifest.files["model.safetensors"] = "0" * 64
    other.save()
    with pytest.raises(UniteError, match="is not empty"):
        Run(finished_run).export(out=model_copy)


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_files_may_be_links_into_separate_folders(model_copy, domains, tmp_path, link):
    """As DVC and git-annex keep them."""
    video = domains / "test/left/0.mp4"
    expected = Predictor(model_copy).predict(video).probabilities
    for number, path in enumerate(sorted(model_copy.iterdir())):
        (tmp_path / str(number)).mkdir()
        getattr(path, link)(path.rename(tmp_path / str(number) / "0123abcd"))
    for backend in ("auto", "torch", "openvino"):
        assert Predictor(model_copy, backend, "cpu").predict(video).probabilities == pytest.approx(expected, abs=1e-3)
    assert Run(model_copy).export(videos=domains / "target", precision="fp16").exists()


@pytest.mark.parametrize("content", ["[1, 2]", '{"target": 5}', "not JSON"])
def test_someone_elses_data_json_beside_a_model_is_ignored(model_copy, unite, content):
    (model_copy.parent / "data.json").write_text(content)
    assert unite("export", model_copy, "--format", "triton")[0] == 0


def test_an_unfinished_run_says_so(finished_run, domains, unite, tmp_path):
    run = shutil.copytree(finished_run, tmp_path / "run")
    (run / "report.json").unlink()
    assert "is an unfinished run" in unite("predict", run, domains / "test")[2]
    shutil.rmtree(run / "model")
    assert "is an unfinished run" in unite("predict", run, domains / "test")[2]


def test_an_export_does_without_source_videos_that_have_gone_bad(finished_run, domains, tmp_path):
    run = shutil.copytree(finished_run, tmp_path / "run")
    source = shutil.copytree(domains / "source", tmp_path / "source")
    (source / "left/0.mp4").write_bytes(b"not a video")
    (run / "data.json").write_text(json.dumps(read_inputs(run) | {"source": str(source)}))
    Run(run).export(precision="int8", device="cpu")
    assert ModelFolder.open(run).manifest.checks["model.int8.onnx"].videos == 12 + 11
