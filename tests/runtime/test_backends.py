"""Which back end and precision `auto` takes, and that each gives the reference's answers."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import MagicMock, Mock

import numpy as np
import onnxruntime
import pytest
import torch

from unite_sdk import Predictor, UniteError
from unite_sdk.methods.networks import load_network
from unite_sdk.models.backend import HalfBackend
from unite_sdk.runtime import cpu
from unite_sdk.runtime.backends import onnx, open_backend, plans
from unite_sdk.runtime.backends.providers import OPENVINO
from unite_sdk.runtime.manifest import ModelFolder

STORED = Path(__file__).parents[1] / "fixtures/format-3"
needs_openvino = pytest.mark.skipif(not OPENVINO.is_installed, reason="no OpenVINO")
ZEN_4, ALDER_LAKE, ZEN_3 = {"avx2", "avx512_vnni", "avx512_bf16"}, {"avx2", "avx_vnni"}, {"avx2"}


@pytest.fixture
def pretend(monkeypatch):
    monkeypatch.delenv("ONEDNN_MAX_CPU_ISA", raising=False)
    return lambda flags: monkeypatch.setattr(cpu, "_flags", lambda: flags)


@needs_openvino
@pytest.mark.parametrize(
    ("flags", "matches", "asked", "expected"),
    [
        (ZEN_4, ["bf16", "int8"], {}, "openvino int8"),
        (ZEN_4, ["bf16"], {}, "openvino bf16"),
        (ZEN_4, [], {}, "onnx fp32"),
        (ALDER_LAKE, ["bf16"], {}, "onnx fp32"),
        (ALDER_LAKE, ["int8"], {}, "openvino int8"),
        (ZEN_3, ["bf16", "int8"], {}, "onnx fp32"),
        (ZEN_3, [], {"precision": "int8"}, "onnx int8"),
        (ZEN_4, ["int8"], {"precision": "fp32"}, "onnx fp32"),
        (ZEN_4, ["int8"], {"name": "onnx"}, "onnx int8"),
        (ZEN_4, ["bf16"], {"name": "torch"}, "torch fp32"),
    ],
)
def test_auto_takes_the_fastest_path_that_passed(quantised, pretend, flags, matches, asked, expected):
    pretend(flags)
    model = ModelFolder.open(quantised)
    model.manifest.matches_fp32 = matches
    plan = plans(model, device="cpu", **asked)[0]
    assert f"{plan.provider.name} {plan.precision}" == expected


@pytest.mark.parametrize(
    ("limit", "expected"),
    [("avx2", {"fp32"}), ("AVX512_CORE_VNNI", {"fp32", "int8"}), ("ALL", {"fp32", "int8", "bf16"})],
)
def test_a_limit_on_the_instruction_set_is_followed(pretend, monkeypatch, limit, expected):
    pretend(ZEN_4)
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", limit)
    assert cpu.native_precisions() == expected


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"precision": "bf16"}, "bf16 does not run on this cpu"),
        ({"name": "torch", "precision": "int8"}, "torch runs fp32"),
        ({"name": "tensorrt"}, "needs cuda"),
    ],
)
def test_what_cannot_run_here_is_explained(quantised, pretend, asked, message):
    pretend(ZEN_3)
    with pytest.raises(UniteError, match=message):
        plans(ModelFolder.open(quantised), device="cpu", **asked)


@pytest.mark.parametrize(
    ("backend", "precision", "tolerance"),
    [("openvino", "fp32", 1e-3), ("openvino", "bf16", 0.05), ("openvino", "int8", 0.05), ("torch", "bf16", 0.05)],
)
def test_each_path_gives_the_references_answers(quantised, domains, backend, precision, tolerance):
    if precision not in cpu.native_precisions() or not find_spec(backend):
        pytest.skip(f"no {precision} with {backend} here")
    predictor = Predictor(quantised, backend, "cpu", precision=precision)
    assert str(predictor) == f"{backend} on cpu in {precision}"
    references = Predictor(quantised, "torch", "cpu").predict(domains / "test")
    for answer, reference in zip(predictor.predict(domains / "test"), references, strict=True):
        assert answer.probabilities == pytest.approx(reference.probabilities, abs=tolerance)


@needs_openvino
def test_two_threads_can_be_the_first_to_read_an_openvino_tensor(finished_run):
    # The long sum keeps the GIL, so the timer's thread gets it only in the middle of the first read.
    program = """
import functools, operator, sys, threading
from unite_sdk.runtime.backends.openvino import openvino
request = openvino.Core().compile_model(sys.argv[1], "CPU").create_infer_request()
read = functools.partial(getattr, request.get_input_tensor(), "data")
threading.Timer(0.05, read).start()
list(map(operator.call, [functools.partial(sum, range(30_000_000)), read]))
"""
    command = [sys.executable, "-c", program, finished_run / "model/model.onnx"]
    assert subprocess.run(command, timeout=60).returncode == 0


def test_the_torch_reference_turns_tf32_off_for_itself_alone():
    backend = open_backend(ModelFolder.open(STORED), "torch", "cpu")
    allowed = []
    backend.network.register_forward_hook(lambda *_: allowed.append(torch.backends.cudnn.allow_tf32))
    backend(np.zeros((1, 4, 32, 32, 3), np.uint8))
    assert (allowed, torch.backends.cudnn.allow_tf32) == ([False], True)


def test_cuda_graphs_are_captured_on_a_stream_of_their_own_device(monkeypatch):
    cuda = MagicMock(**{"Stream.side_effect": lambda device: f"a stream on {device}"})
    monkeypatch.setattr(HalfBackend, "_forward", Mock())
    model = ModelFolder.open(STORED)
    network = load_network(model)
    monkeypatch.setattr(torch, "cuda", cuda)
    HalfBackend(network, model.manifest)._graph(1)
    assert cuda.graph.call_args.args[2] == "a stream on cpu"


def test_onnx_runtimes_complaints_stay_off_stdout(monkeypatch, capsys):
    monkeypatch.setattr(onnx, "has_cuda", lambda: True)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: print("Failed to load libcublas.so.13"))
    session = Mock(**{"get_providers.return_value": ["CPUExecutionProvider"]})
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *_: print("EP Error") or session)
    with pytest.raises(UniteError, match=r"onnxruntime-gpu\[cuda,cudnn\]"):
        onnx.open_session(b"", "cuda:0", "fp32")
    assert capsys.readouterr() == ("", "Failed to load libcublas.so.13\nEP Error\n")


@needs_openvino
def test_an_int8_answer_does_not_depend_on_its_batch(quantised, domains):
    predictor = Predictor(quantised, device="cpu", precision="int8")
    together = predictor.predict(domains / "test")[0].probabilities
    assert predictor.predict(domains / "test/left/0.mp4").probabilities == pytest.approx(together, abs=2e-3)


@pytest.mark.parametrize("backend", ["onnx", pytest.param("openvino", marks=needs_openvino)])
def test_nothing_is_reported_or_stored_in_the_home_folder(finished_run, domains, tmp_path, backend):
    """Both libraries keep quiet in CI by themselves, so the child is not told that it is in CI."""
    code = (
        "import sys; sys.addaudithook(lambda event, _: event in ('socket.connect', 'socket.getaddrinfo') and 1 / 0);"
        "import unite_sdk, huggingface_hub.constants as hub;"
        "print(unite_sdk.Predictor(sys.argv[1], sys.argv[3], 'cpu').predict(sys.argv[2]).label);"
        "print(hub.HF_HUB_DISABLE_TELEMETRY, 'openvino_telemetry' in sys.modules)"
    )
    environment = {"HOME": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", code, finished_run, domains / "test/left/0.mp4", backend]
    assert subprocess.check_output(command, env=environment, text=True) == "left\nTrue False\n"
    assert list(tmp_path.rglob("*")) == []
