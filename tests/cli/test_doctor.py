"""With a GPU, the doctor is in `runtime/test_stand_in_gpu.py`."""

import json
import shutil
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import pytest

from unite_sdk.runtime import doctor
from unite_sdk.runtime.backends.providers import ONNX, OPENVINO, TENSORRT, TORCH
from unite_sdk.runtime.doctor import trials
from unite_sdk.runtime.manifest import ModelFolder
from unite_sdk.runtime.probes import reproduces


def test_it_says_what_works_and_what_to_install(unite, monkeypatch, tmp_path):
    (tmp_path / "card").mkdir()
    (tmp_path / "card/class").write_text("0x030200\n")
    (tmp_path / "card/vendor").write_text("0x10de\n")
    monkeypatch.setattr(doctor, "_PCI_DEVICES", tmp_path)
    monkeypatch.setattr(doctor, "cuda_version", lambda: None)
    providers = TENSORRT, ONNX, replace(OPENVINO, libraries=("absent",))
    monkeypatch.setattr(doctor, "PROVIDERS", {provider.name: provider for provider in providers})
    monkeypatch.setattr(doctor, "count_gpus", lambda: 0)
    status, output, _ = unite("doctor")
    rows = {line.split()[0]: " ".join(line.split()) for line in reversed(output.splitlines()) if line}
    assert status == 0
    assert rows["tensorrt"].endswith("cuda no such device")
    assert rows["onnx"].endswith("cpu works in fp32")
    assert rows["openvino"] == "openvino none cpu not installed"
    assert "pip install openvino" in output
    assert "an NVIDIA GPU, but no driver" in output


def test_the_built_in_weights_give_the_graphs_answers(capsys):
    trials.run(trials.MODEL, TORCH.name, "cpu")
    assert json.loads(capsys.readouterr().out) == {"precision": "fp32"}


def test_wrong_answers_are_found(tmp_path, capsys):
    model = ModelFolder.open(shutil.copytree(trials.MODEL, tmp_path / "model"))
    answers = model.manifest.references["fp32"]
    assert not reproduces(np.array(answers[:1] * len(answers)), answers, "fp16")  # one answer for everything
    answers.reverse()
    model.save()
    trials.run(model.path, ONNX.name, "cpu")
    assert "wrong answers" in json.loads(capsys.readouterr().out)["problem"]


@pytest.mark.parametrize(
    ("code", "patience", "problem"),
    [("import os; os._exit(139)", 600, "crashed with status 139"), ("import time; time.sleep(600)", 0, "no answer")],
)
def test_a_library_that_crashes_or_hangs_is_reported(unite, monkeypatch, code, patience, problem):
    monkeypatch.setattr(trials, "_START", code)
    monkeypatch.setattr(trials, "_PATIENCE_SECONDS", patience)
    status, output, _ = unite("doctor", "--json")
    torch = next(trial for trial in json.loads(output)["trials"] if trial["backend"] == "torch")
    assert (status, problem in torch["problem"], torch["library"]) == (1, True, f"torch {version('torch')}")
