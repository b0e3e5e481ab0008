import json
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import tomllib

ROOT = Path(__file__).parents[2]


def test_the_kit_and_its_extras_need_what_the_sdk_needs_apart_from_training():
    kit, sdk = (tomllib.loads((folder / "pyproject.toml").read_text())["project"] for folder in (ROOT / "export", ROOT))

    def versions(project, lines):
        extras = [line for name, extra in project["optional-dependencies"].items() if name != "dev" for line in extra]
        return {line.split(";")[0].replace("onnxruntime-gpu", "onnxruntime") for line in lines + extras}

    runtime = [line for line in sdk["dependencies"] if not line.endswith("; python_version >= '3.11'")]
    assert versions(kit, kit["dependencies"]) == versions(sdk, runtime)


def test_the_container_files_pass_the_linter():
    files = sorted(ROOT.glob("export/*.Dockerfile"))
    result = subprocess.run([Path(sys.executable).with_name("hadolint"), *files], capture_output=True, text=True)
    assert (len(files), result.returncode, result.stdout) == (2, 0, "")


@pytest.mark.parametrize(("image", "needs"), [("cuda", "onnxruntime-gpu[cuda,cudnn]"), ("jetson", "video,host-render")])
def test_an_image_demands_cuda_and_keeps_its_engines(image, needs):
    text = (ROOT / f"export/{image}.Dockerfile").read_text()
    instructions = dict(line.split(" ", 1) for line in text.splitlines() if line[0].isupper())
    assert json.loads(instructions["CMD"])[-2:] == ["--device", "cuda"]
    assert instructions["ENV"] == f"UNITE_CACHE={instructions['VOLUME']}"
    assert needs in text


def test_the_kit_runs_a_copied_model_in_a_clean_environment(model_copy, domains, recording, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "kit"], check=True)
    python, unite = tmp_path / "kit/bin/python", tmp_path / "kit/bin/unite"
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile", ROOT / "export"], check=True
    )

    def run(*arguments):
        result = subprocess.run(arguments, capture_output=True, text=True, cwd=tmp_path)
        return result.stdout + result.stderr

    assert "No module named 'torch'" in run(python, "-c", "import torch")
    assert sum(path.stat().st_size for path in tmp_path.glob("kit/**/*") if path.is_file()) < 350e6  # less bytecode
    assert "pip install openvino" in run(unite, "predict", "model", domains / "test", "--backend", "openvino")
    assert run(unite, "export", "model", "--slim").startswith("model/slim\n")
    assert ": left (" in run(unite, "predict", "model", domains / "test/left/0.mp4", "--fast")
    assert "Top-1 100.0%" in run(unite, "evaluate", "model", domains / "test")
    assert " right (" in run(unite, "watch", "model", recording[0])
    assert "Live streams" in run(unite, "bench", "model", domains / "test", "--seconds", "0")
    assert "needs a CUDA GPU" in run(unite, "export", "model", "--format", "tensorrt", "--device", "cpu")
    assert run(unite, "export", "model", "--format", "triton") == "model/triton\n"
    assert "works in fp32" in run(unite, "doctor")
    assert "only the full unite-sdk" in run(unite, "adapt", "--source", "a", "--target", "b")
    with subprocess.Popen(
        [unite, "serve", "model", "--port", "0"], stderr=subprocess.PIPE, text=True, cwd=tmp_path
    ) as server:
        try:
            url = next(line for line in server.stderr if "Serving" in line).split()[-1]
            answer = httpx.post(f"{url}/predict", files={"file": (domains / "test/left/0.mp4").read_bytes()})
        finally:
            server.terminate()
    assert answer.json()["label"] == "left"
