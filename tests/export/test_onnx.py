import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import tiny
from unite_sdk import Adapter, Predictor, Run, UniteError
from unite_sdk.export import graphs
from unite_sdk.export.checks import spread_over_classes


@pytest.mark.parametrize(("batch", "count"), [(1, 12), (3, 1), (2, 5)])
def test_the_graph_averages_any_number_of_views(finished_run, domains, batch, count):
    predictor = Predictor(finished_run, "torch", "cpu")
    views = np.concatenate([predictor.views(domains / f"test/{name}/0.mp4") for name in ("left", "right")])
    views = views[np.random.default_rng(0).permutation(24)[: batch * count]].reshape(batch, count, 4, 32, 32, 3)
    session = onnxruntime.InferenceSession(finished_run / "model/model.onnx", providers=["CPUExecutionProvider"])
    probabilities, each = session.run(["probabilities", "view_probabilities"], {"views": views})
    assert each.shape == (batch, count, 2)
    np.testing.assert_allclose(probabilities, each.mean(axis=1), atol=1e-6)
    np.testing.assert_allclose(each.sum(axis=2), 1, atol=1e-6)


def test_the_graph_is_portable(finished_run):
    path = finished_run / "model/model.onnx"
    model = onnx.load(path)
    onnx.checker.check_model(model)
    assert {node.domain for node in model.graph.node} == {""}
    assert {node.op_type for node in model.graph.node if "views" in node.input} == {"Cast"}
    assert b"unite_sdk" not in path.read_bytes()


def test_onnxruntime_alone_gives_our_answer(finished_run, domains, tmp_path):
    predictor, video = Predictor(finished_run, "torch", "cpu"), domains / "test/right/1.mp4"
    np.save(tmp_path / "views.npy", predictor.views(video))
    script = Path(__file__).parents[2] / "examples/onnx_only.py"
    output = subprocess.check_output(
        [sys.executable, script, finished_run / "model/model.onnx", tmp_path / "views.npy"]
    )
    assert json.loads(output) == pytest.approx(predictor.predict(video).probabilities, abs=1e-4)


@pytest.mark.parametrize(("shift", "message"), [(np.nan, "not numbers"), (1.0, "differ by")])
def test_a_wrong_export_is_discarded_and_nothing_else_changes(
    finished_run, domains, tmp_path, monkeypatch, shift, message
):
    def wrong_graph(self, precision):
        model = onnx.load(finished_run / "model/model.fused.onnx")
        head = next(tensor for tensor in model.graph.initializer if tensor.name.endswith("head.bias"))
        head.raw_data = np.array([shift, 0], np.float32).tobytes()
        return model

    model = shutil.copytree(finished_run / "model", tmp_path / "model")
    before = {path: path.read_bytes() for path in model.iterdir()}
    monkeypatch.setattr(graphs.GraphExporter, "_graph", wrong_graph)
    with pytest.raises(UniteError, match=message):
        Run(model).export("onnx", videos=domains / "target")
    assert {path: path.read_bytes() for path in model.glob("[!.]*")} == before


def test_a_copied_model_needs_videos_to_export(finished_run, tmp_path):
    with pytest.raises(UniteError, match="--videos"):
        Run(shutil.copytree(finished_run / "model", tmp_path / "model")).export()


def test_the_check_reaches_rare_classes():
    chosen = spread_over_classes(range(102), ["idle"] * 100 + ["fall", "run"])
    assert chosen[:16] == [0, 100, 101, *range(1, 14)]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_the_paper_preset_from_python_with_numbered_lists(domains, tiny_clip, tmp_path, device):
    torch.save(tiny.umt_checkpoint("pretraining"), tmp_path / "umt.pth")
    rows = [f"{path},{int(path.parent.name == 'left')}" for path in sorted(domains.glob("source/*/*"))]
    (tmp_path / "train.csv").write_text("\n".join(rows))
    (tmp_path / "names.txt").write_text("right\nleft\n")
    run = Adapter(
        tmp_path / "train.csv",
        domains / "target",
        tmp_path / "run",
        preset="paper",
        classes=tmp_path / "names.txt",
        student_weights=tmp_path / "umt.pth",
        settings=tiny.settings(tiny_clip) | {"finetune.steps": 2},
        device=device,
    ).fit()
    predictor = Predictor(run, device=device)
    assert run.report["kept"] == "selftrain"
    assert predictor.manifest.checks["model.onnx"].max_difference < 1e-3
    assert predictor.evaluate(tmp_path / "train.csv") == predictor.evaluate(domains / "source")
