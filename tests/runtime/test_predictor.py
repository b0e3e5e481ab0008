import json
import shutil
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest

from unite_sdk import Predictor, Run, UniteError
from unite_sdk.errors import VideoError
from unite_sdk.export.candidates import open_candidate
from unite_sdk.methods.unite.presets import resolve_config
from unite_sdk.runs.overrides import read_settings
from unite_sdk.runtime.backends.onnx import has_cuda
from unite_sdk.runtime.devices import choose_device
from unite_sdk.runtime.manifest import ModelFolder
from unite_sdk.runtime.metrics import summarise

STORED = Path(__file__).parents[1] / "fixtures"
BLOCKS = np.random.default_rng(0).integers(256, size=(9, 6, 8, 3), dtype=np.uint8).repeat(8, 1).repeat(8, 2)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_back_ends_agree(finished_run, domains, device):
    if device == "cuda" and not has_cuda():
        pytest.skip("ONNX Runtime has no CUDA")
    answers = [Predictor(finished_run, backend, device).predict(domains / "test") for backend in ("torch", "onnx")]
    assert len(answers[0]) == 12
    for reference, exported in zip(*answers, strict=True):
        assert exported.probabilities == pytest.approx(reference.probabilities, abs=1e-3)


def test_tuning_leaves_the_answers_alone(finished_run, domains):
    predictor, video = Predictor(finished_run, "onnx", "cpu"), domains / "test/left/0.mp4"
    before = predictor.predict(video).probabilities
    predictor.warm_up()
    assert predictor.predict(video).probabilities == pytest.approx(before, abs=1e-6)


def test_an_array_gives_its_files_answer(finished_run, domains):
    predictor, path = Predictor(finished_run / "model"), domains / "test/left/0.mp4"
    with av.open(str(path)) as container:
        frames = np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])
    assert predictor.predict(frames).probabilities == pytest.approx(predictor.predict(path).probabilities, abs=0.02)


def test_one_bad_video_raises(finished_run, tmp_path):
    (tmp_path / "a.mp4").touch()
    with pytest.raises(VideoError, match="empty"):
        Predictor(finished_run).predict(tmp_path / "a.mp4")


def test_predicting_needs_no_torch(finished_run, domains):
    code = (
        "import sys, unite_sdk as u;"
        "print(u.Predictor(sys.argv[1], device='cpu').predict(sys.argv[2]).label, 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code, finished_run, domains / "test/left/0.mp4"], text=True)
    assert output == "left False\n"


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model.onnx", lambda content: content[:-9] + b"damaged!!", "model.onnx is damaged"),
        ("manifest.json", lambda content: content[:99], "manifest.json is damaged"),
        ("manifest.json", lambda content: content.replace(b'_version": 3', b'_version": 4'), "Upgrade unite-sdk"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(finished_run, tmp_path, name, change, message):
    model = shutil.copytree(finished_run / "model", tmp_path / "model")
    (model / name).write_bytes(change((model / name).read_bytes()))
    with pytest.raises(UniteError, match=message):
        Predictor(model, device="cpu")


@pytest.mark.parametrize("backend", ["onnx", "torch"])
@pytest.mark.parametrize("stored", ["format-1", "format-2", "format-3", "format-3-trend"])
def test_a_stored_model_gives_the_answer_it_gave_then(stored, backend):
    """Never regenerate these fixtures: they stand for the models that users hold."""
    expected = json.loads((STORED / stored / "expected.json").read_text())
    predictor = Predictor(STORED / stored, backend, "cpu", precision="fp32")
    assert predictor.predict(BLOCKS).probabilities == pytest.approx(expected, abs=2e-3)


def test_a_stored_slim_model_gives_the_answer_it_gave_then():
    expected = json.loads((STORED / "format-3/slim/expected.json").read_text())
    predictor = Predictor(STORED / "format-3/slim", "onnx", "cpu")
    assert (predictor.precision, predictor.predict(BLOCKS).probabilities) == ("int8", pytest.approx(expected, abs=0.02))


def test_a_stored_runs_other_candidate_opens(tmp_path):
    run = shutil.copytree(STORED / "format-3-trend", tmp_path / "run")
    quick = open_candidate(ModelFolder.open(run), "quick")
    answers = [Predictor(model, "torch", "cpu").predict(BLOCKS).probabilities for model in (quick.path, run)]
    assert answers[0] != answers[1]
    assert answers[0] == pytest.approx(answers[1], abs=0.2)


def test_device_choice():
    assert [choose_device(*case) for case in (("auto", 0), ("auto", 2), ("cuda:1", 2), ("cpu", 2))] == [
        "cpu",
        "cuda:0",
        "cuda:1",
        "cpu",
    ]
    with pytest.raises(UniteError, match="There is no cuda"):
        choose_device("cuda", 0)


def test_top_5():
    result = summarise(np.tile([0.3, 0.25, 0.2, 0.15, 0.06, 0.04], (4, 1)), [0, 0, 4, 5], list("abcdef"), 0, 12)
    assert (result.top1, result.top5, result.mean_class) == pytest.approx((50, 75, 100 / 3))


@pytest.mark.parametrize("stored", ["format-1", "format-2", "format-3", "format-3-trend"])
def test_a_stored_run_opens(stored):
    run = Run(STORED / stored)
    assert run.report["accuracy"]["adapted"] == 100
    assert resolve_config("auto", True, read_settings(run.path / "config.yaml")).preset == "cpu"


@pytest.mark.cuda
def test_compiled_half_precision_gives_the_references_answers(finished_run, domains):
    predictor = Predictor(finished_run, "torch", "cuda")
    before = predictor.evaluate(domains / "test", fast=True)
    predictor.warm_up()
    assert (predictor.precision, before.top1, predictor.evaluate(domains / "test").top1) == ("fp16", 100, 100)
    exact = Predictor(finished_run, "torch", "cpu").predict(domains / "test")
    for answer, reference in zip(predictor.predict(domains / "test"), exact, strict=True):
        assert answer.probabilities == pytest.approx(reference.probabilities, abs=5e-3)
