"""Our CUDA code and the real cuda-bindings, on stand-ins for the driver and TensorRT. This proves nothing of an engine.

A process keeps the driver that it loaded, so each test starts its own.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig

from unite_sdk import Predictor

TESTS = Path(__file__).parents[1]
pytestmark = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and a compiler")


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    library = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-Wl,-Bsymbolic", "-o", folder / "libcuda.so.1"]
    subprocess.run(["cc", *library, TESTS / "stand_ins/libcuda.c", "-ldl"], check=True)
    shutil.copy(TESTS / "stand_ins/tensorrt.py", folder)
    (folder / "torch.py").write_text("raise ImportError('libcudnn.so.9: cannot open shared object file')")
    return folder


@pytest.fixture
def python(stand_ins):
    """Keywords are the stand-ins' settings."""

    def run(*arguments, **settings):
        environment = os.environ | {f"STAND_IN_{name.upper()}": str(value) for name, value in settings.items()}
        environment |= {"LD_LIBRARY_PATH": str(stand_ins), "PYTHONPATH": os.pathsep.join([str(stand_ins), *sys.path])}
        result = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, env=environment)
        assert "Traceback" not in result.stderr, result.stderr
        return result.returncode, result.stdout, result.stderr

    return run


@pytest.fixture
def unite(python):
    return lambda *arguments, **settings: python("-m", "unite_sdk", *arguments, **settings)


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(TESTS / "fixtures/format-3/model", tmp_path / "model")


def largest_input(plan):
    return json.loads(plan.read_text())["shapes"][-1][:2]


def test_an_engine_is_sized_to_the_memory_and_answers_for_many_threads(unite, model, domains):
    status, output, messages = unite("predict", model, domains / "test", "--json", free_mb=2)
    assert (status, "Running tensorrt on cuda:0 in fp16" in messages) == (0, True)
    assert "did not fuse this engine's attention" in messages
    references = Predictor(model, "onnx", "cpu", precision="fp16").predict(domains / "test")
    for line, reference in zip(output.splitlines(), references, strict=True):
        assert json.loads(line)["probabilities"] == pytest.approx(reference.probabilities, rel=1e-2)
    (plan,) = model.glob("engines/*.plan")
    assert largest_input(plan) == [9, 1]

    status, _, messages = unite("predict", model, domains / "test/left/0.mp4", free_mb=6000)
    assert (status, "Building" in messages) == (0, False)


def test_triton_gets_an_engine_of_its_own_for_whole_videos(unite, model, tmp_path):
    assert (
        unite("export", model, "--format", "triton", "--backend", "tensorrt", "--out", tmp_path / "a", free_mb=8)[0]
        == 0
    )
    config = text_format.Parse((tmp_path / "a/unite/config.pbtxt").read_text(), ModelConfig())
    assert (config.platform, config.max_batch_size) == ("tensorrt_plan", 3)
    assert largest_input(tmp_path / "a/unite/1/model.plan") == [3, 12]


@pytest.mark.parametrize("format", ["tensorrt", "triton"])
def test_an_engine_that_is_wrong_only_in_a_full_batch_is_not_kept(unite, model, format):
    status, _, messages = unite("export", model, "--format", format, "--backend", "tensorrt", fault="last row")
    assert (status, "does not reproduce" in messages, list(model.rglob("*.plan"))) == (1, True, [])


@pytest.mark.parametrize(("fault", "cause"), [("import", "ImportError: libnvinfer"), ("builder", "TypeError")])
def test_a_broken_tensorrt_is_explained(unite, model, fault, cause):
    status, _, messages = unite("export", model, "--format", "tensorrt", fault=fault)
    assert (status, f"tensorrt back end could not start on cuda:0 ({cause}" in messages) == (1, True)


def test_auto_survives_every_gpu_back_end_and_keeps_stdout_clean(unite, model, domains):
    """TensorRT and PyTorch are broken, and the real ONNX Runtime cannot start on this driver."""
    status, output, messages = unite("predict", model, domains / "test/left/0.mp4", "--json", fault="builder")
    assert (status, json.loads(output)["label"] in {"left", "right"}) == (0, True)
    assert [f"Not using {name} on cuda:0" in messages for name in ("tensorrt", "onnx", "torch")] == [True] * 3
    assert "on cpu" in messages


def test_a_driver_that_cannot_start_is_never_a_silent_cpu_run(python):
    code = """
from unite_sdk.runtime.devices import UniteError, choose_device
print(choose_device("cpu"), choose_device("auto"), choose_device("auto"))
try:
    choose_device("cuda")
except UniteError as error:
    print(error)
"""
    fault = "CUDA could not start (CUDA_ERROR_NOT_SUPPORTED). On a Jetson, add this user to the groups `video` and"
    _, output, messages = python("-c", code, status=801)
    assert output.startswith(f"cpu cpu cpu\nThere is no cuda: {fault}")
    assert messages.count(f"Using the CPU: {fault}") == 1
    assert "could not start (error 999)" in python("-c", code, status=999)[2]
    assert python("-c", code, status=100)[2] == ""


def test_a_pytorch_without_cuda_is_never_a_silent_cpu_run(python):
    code = "from unite_sdk.runtime.devices import choose_device; print(choose_device('auto', gpus=0))"
    _, output, messages = python("-c", code)
    assert (output, "This PyTorch cannot use the GPU" in messages) == ("cpu\n", True)


def test_a_jetson_counts_its_file_cache_as_free(python):
    code = "from unite_sdk.runtime.driver import Gpu; print(Gpu('cuda:0').memory()[0] >> 20)"
    assert int(python("-c", code, free_mb=1)[1]) == 1
    assert int(python("-c", code, free_mb=1, integrated=1)[1]) > 1


def test_the_doctor_names_the_gpu_and_what_runs_on_it(unite):
    status, output, _ = unite("doctor", "--json")
    report = json.loads(output)
    assert (status, report["cuda"]) == (0, "12.6")
    assert report["gpus"] == [{"device": "cuda:0", "name": "Stand-in", "capability": "8.7", "memory_gb": 8.0}]
    problems = {(trial["backend"], trial["device"]): trial["problem"] for trial in report["trials"]}
    assert (problems["tensorrt", "cuda:0"], problems["onnx", "cpu"]) == (None, None)
    assert "libcudnn.so.9" in problems["torch", "cuda:0"]
    assert "onnxruntime-gpu[cuda,cudnn]" in problems["onnx", "cuda:0"]
    assert "driver 580" in report["advice"][0]


def test_the_doctor_fails_where_the_driver_cannot_start(unite):
    status, output, _ = unite("doctor", status=801)
    assert (status, "`render`" in output) == (1, True)
