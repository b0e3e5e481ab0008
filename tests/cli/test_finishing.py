"""A run ends with a model and a report, in whatever arithmetic and on whatever footage."""

import json
import shutil

import numpy as np
import pytest
import torch

import footage
from unite_sdk import Predictor, Run
from unite_sdk.export import graphs
from unite_sdk.export.onnx import trace
from unite_sdk.methods.unite.stages.selftrain import SelfTrain
from unite_sdk.models.families.clip import ClipStudent
from unite_sdk.models.student import ViewAverage
from unite_sdk.models.vit import Architecture
from unite_sdk.runtime.backends.onnx import open_session
from unite_sdk.runtime.cpu import native_precisions
from unite_sdk.runtime.manifest import Manifest
from unite_sdk.training.device import arithmetic, training_precision
from unite_sdk.training.logs import read_metrics
from unite_sdk.video.views import Sampling


def test_the_graph_normalises_fog_as_pytorch_does():
    """At `base`'s input size, where a clip has over a million values."""
    sizes = {"width": 16, "depth": 1, "heads": 1, "mlp_width": 16, "embed_width": 8, "patch": 32}
    shape = Architecture(form="clip", frames=8, size=224, normalise_exposure=True, motion=True, **sizes)
    student = ClipStudent(shape, 4)
    torch.manual_seed(0)
    student.start_from({key: 0.1 * torch.randn(value.shape) for key, value in student.state_dict().items()})
    manifest = Manifest(
        classes=list("abcd"), class_aliases={}, sampling=Sampling(8, 224), resize="swscale-area", architecture={}
    )
    fog = np.random.default_rng(0).integers(200, 220, (1, 2, 8, 224, 224, 3), dtype=np.uint8)
    graph = trace(ViewAverage(student).eval(), manifest)
    clipped = next(node for node in reversed(graph.graph.node) if node.op_type == "Clip" and len(node.input) == 3)
    graph.graph.output.add().name = clipped.output[0]
    *_, exposed = open_session(graph.SerializeToString(), "cpu", "fp32").run(None, {"views": fog})
    assert exposed.reshape(2, -1).mean(axis=1, dtype=np.float64) == pytest.approx(0.42, abs=1e-5)
    assert exposed.reshape(2, -1).std(axis=1, dtype=np.float64) == pytest.approx(0.22, abs=1e-5)


def test_by_default_a_run_takes_the_cpus_fastest_arithmetic(finished_run, adapt_arguments, unite, tmp_path):
    videos, run, native = (
        footage.write_domains(tmp_path / "videos", per_class=14),
        tmp_path / "run",
        native_precisions(),
    )
    config = adapt_arguments[adapt_arguments.index("--config") :]
    places = ["--source", videos / "source", "--target", videos / "target", "--eval", videos / "test", "--out", run]
    status, _, messages = unite("adapt", *places, *config, "--set", "precision=auto")
    assert status == 0
    assert ("threads, bf16)" in messages) == ("bf16" in native)
    assert np.isfinite([row["loss"] for row in read_metrics(run)]).all()
    predictor = Predictor(run, device="cpu")
    assert predictor.manifest.matches_fp32 == ["int8"]
    assert predictor.manifest.checks["model.int8.onnx"].videos == 56  # the source makes up for a small target
    assert predictor.precision == ("int8" if "int8" in native else "fp32")
    assert Run(run).report["accuracy"]["adapted"] == predictor.evaluate(videos / "test").top1 == 100
    assert Predictor(finished_run, device="cpu").precision == "fp32"  # too few videos to check another


def test_bf16_can_be_refused():
    cpu = torch.device("cpu")
    with training_precision("fp32"):
        assert arithmetic(cpu) == torch.float32
    assert arithmetic(cpu) == (torch.bfloat16 if "bf16" in native_precisions() else torch.float32)


def test_a_failed_export_still_leaves_a_report(adapt_arguments, domains, unite, tmp_path, monkeypatch):
    def fail(*_):
        raise RuntimeError("no such operator")

    command = *adapt_arguments, "--out", tmp_path, "--eval", domains / "test", "--stages", "finetune"
    with monkeypatch.context() as patch:
        patch.setattr(graphs.GraphExporter, "_graph", fail)
        status, _, messages = unite(*command)
    assert (status, "no such operator" in messages, "unite export" in messages) == (1, True, True)
    assert json.loads((tmp_path / "report.json").read_text())["accuracy"]["adapted"] == 100
    assert "no such operator" in (tmp_path / "report.html").read_text()
    assert unite(*command)[0] == 1
    assert unite("export", tmp_path)[0] == 0
    assert unite(*command)[0] == 0


def test_an_unreadable_evaluation_set_is_refused_before_any_work(adapt_arguments, domains, unite, tmp_path):
    for path in shutil.copytree(domains / "test", tmp_path / "test").glob("*/*"):
        path.write_bytes(b"not a video")
    messages = unite(*adapt_arguments, "--out", tmp_path / "run", "--eval", tmp_path / "test")[2]
    assert "None of the 12 videos" in messages
    assert not (tmp_path / "run").exists()


def test_deleted_scores_come_back_from_their_own_weights(make_job):
    job = make_job({"stages": ["selftrain"], "student.trend": False})
    SelfTrain(job).before_step(0)
    scores = job.scorer.student("initial").probabilities.clone()
    job.checkpoints.path("initial.scores").unlink()
    job.networks.student.head.bias.data[0] += 1
    torch.testing.assert_close(job.scorer.student("initial").probabilities, scores)


def test_several_sources_are_merged(finished_run, adapt_arguments, domains, unite, tmp_path):
    for name in ("left", "right"):
        shutil.copytree(domains / "source" / name, tmp_path / f"only-{name}" / name)
    sources = "--source", tmp_path / "only-left", "--source", tmp_path / "only-right"
    assert unite("adapt", *sources, *adapt_arguments[3:], "--out", tmp_path / "run")[0] == 0
    weights = [(run / "model/model.safetensors").read_bytes() for run in (tmp_path / "run", finished_run)]
    assert weights[0] == weights[1]
