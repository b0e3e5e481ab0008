import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest
import torch
import yaml
from hypothesis import settings as hypothesis_settings

import footage
import tiny
from browser import browser, page  # noqa: F401 (fixtures)
from unite_sdk import Run, cli
from unite_sdk.data.cache import FrameCache
from unite_sdk.methods.unite.dataset import Dataset, Listing
from unite_sdk.methods.unite.presets import resolve_config
from unite_sdk.methods.unite.stages.job import Job
from unite_sdk.training.device import training_precision

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no CUDA GPU")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["UNITE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def tiny_clip(tmp_path_factory):
    return tiny.write_clip(tmp_path_factory.mktemp("clip"))


@pytest.fixture(scope="session")
def domains(tmp_path_factory):
    return footage.write_domains(tmp_path_factory.mktemp("videos"))


@pytest.fixture(scope="session")
def adapt_arguments(tmp_path_factory, domains, tiny_clip):
    config = tmp_path_factory.mktemp("settings") / "tiny.yaml"
    config.write_text(yaml.safe_dump(tiny.settings(tiny_clip)))
    places = ["--source", domains / "source", "--target", domains / "target"]
    return ["adapt", *map(str, places), "--config", str(config), "--device", "cpu"]


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory, adapt_arguments, domains):
    """Made by the installed command, in a process of its own."""
    out = tmp_path_factory.mktemp("runs") / "tiny"
    command = [sys.executable, "-m", "unite_sdk", *adapt_arguments, "--out", out, "--eval", domains / "test"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    (out.parent / "stdout").write_text(result.stdout)
    (out.parent / "stderr").write_text(result.stderr)
    return out


@pytest.fixture
def model_copy(finished_run, tmp_path):
    return shutil.copytree(finished_run / "model", tmp_path / "model")


@pytest.fixture(scope="session")
def quantised(finished_run, tmp_path_factory):
    """A model folder with a graph in every precision."""
    out = tmp_path_factory.mktemp("quantised")
    Run(finished_run).export(precision="int8", out=out, device="cpu")
    Run(out).export(
        precision="fp8", videos=json.loads((finished_run / "data.json").read_text())["target"], device="cpu"
    )
    return out


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    """A file, and its events."""
    path = tmp_path_factory.mktemp("recording") / "night.mp4"
    return path, footage.write_recording(path, ["left", "right", "right", "left"])


@pytest.fixture
def unite(monkeypatch, capsys):
    """Run the command in this process, and return its exit status, stdout and stderr."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["unite", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def make_job(tmp_path_factory, domains, tiny_clip):
    def make(changes=None, preset="cpu", device="cpu"):
        student = {}
        if preset == "base":  # whose student starts from other weights than its teacher
            student["weights"] = tiny.write_clip(tmp_path_factory.mktemp("student"), seed=1)
        config = resolve_config(preset, False, tiny.settings(tiny_clip), {"student": student}, changes or {})
        stack.enter_context(training_precision("fp32" if device == "cpu" else "auto"))
        data = Dataset(Listing.find(domains / "source", domains / "target"), FrameCache(**config.cache.model_dump()))
        return Job.prepare(config, data, torch.device(device), tmp_path_factory.mktemp("checkpoints"))

    with ExitStack() as stack:
        yield make
