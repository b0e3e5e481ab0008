import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from google.protobuf import text_format
from onnx import TensorProto
from tritonclient.grpc.model_config_pb2 import TYPE_UINT8, ModelConfig

from unite_sdk import Predictor, Run, UniteError
from unite_sdk.export.checks import Trial
from unite_sdk.runtime.backends import Backend
from unite_sdk.runtime.backends.onnx import OnnxBackend
from unite_sdk.runtime.manifest import ModelFolder
from unite_sdk.runtime.probes import probe_views, reproduces


@pytest.mark.parametrize("precision", ["fp16", "int8", "fp8"])
def test_each_precision_runs_and_reports_its_agreement(quantised, domains, precision):
    predictor = Predictor(quantised, device="cpu", precision=precision)
    check = predictor.manifest.checks[f"model.{precision}.onnx"]
    assert check.class_agreement == {"left": 100, "right": 100}
    assert check.views_per_second > 0
    assert predictor.evaluate(domains / "test").top1 == 100
    kind = {"fp16": TensorProto.FLOAT16, "int8": TensorProto.INT8, "fp8": TensorProto.FLOAT8E4M3FN}[precision]
    weights = onnx.load(quantised / f"model.{precision}.onnx").graph.initializer
    assert (
        sum(tensor.data_type == kind and len(tensor.dims) == 2 for tensor in weights) >= 5 * 4 + 1
    )  # the last block's other three see only CLS tokens


def test_norms_and_softmax_stay_in_fp32(finished_run):
    graph = onnx.shape_inference.infer_shapes(onnx.load(finished_run / "model/model.fp16.onnx"), strict_mode=True).graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    last_norm = max(place for place, node in enumerate(graph.node) if node.op_type == "LayerNormalization")
    assert {types[n.output[0]] for n in graph.node[last_norm:] if n.op_type == "Sigmoid"} == {TensorProto.FLOAT}
    nodes = [node for place, node in enumerate(graph.node) if place < last_norm or node.op_type != "Sigmoid"]
    kinds = {
        name: {types[n.output[0]] for n in nodes if n.op_type == name}
        for name in ("LayerNormalization", "Softmax", "Sigmoid")
    }
    assert kinds == {
        "LayerNormalization": {TensorProto.FLOAT},
        "Softmax": {TensorProto.FLOAT},
        "Sigmoid": {TensorProto.FLOAT16},
    }


def test_the_fused_graph_has_one_node_per_attention_and_no_weights_of_its_own(finished_run):
    graph = onnx.load(finished_run / "model/model.fused.onnx", load_external_data=False).graph
    assert sum(node.op_type == "MultiHeadAttention" for node in graph.node) == 6
    assert max(len(tensor.raw_data) for tensor in graph.initializer) < 1024


def test_a_common_class_cannot_hide_a_lost_one():
    class AlwaysIdle(Backend):
        precision, batch = "int8", 64

        def __call__(self, views):
            return np.tile([0.9, 0.1], (len(views), 1))

    expected = np.array([[[0.9, 0.1]]] * 47 + [[[0.1, 0.9]]])
    with pytest.raises(UniteError, match="loses the class fall"):
        Trial(np.zeros((48, 1, 1)), expected, ["idle", "fall"]).check(AlwaysIdle())


def test_a_missing_precision_names_its_export(finished_run):
    with pytest.raises(UniteError, match="unite export --precision int8"):
        Predictor(finished_run, device="cpu", precision="int8")


def test_a_model_of_format_1_gains_the_new_graphs(domains, tmp_path):
    model = shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1/model", tmp_path / "model")
    before = Predictor(model, device="cpu").predict(domains / "test/left/0.mp4").probabilities
    Run(model).export(videos=domains / "target", device="cpu")
    manifest = json.loads((model / "manifest.json").read_text())
    assert (manifest["format_version"], list(manifest["references"])) == (3, ["fp32", "fp16"])
    assert Predictor(model, device="cpu").predict(domains / "test/left/0.mp4").probabilities == pytest.approx(
        before, abs=1e-4
    )


def test_the_triton_repository_fits_tritons_schema_and_the_graph(model_copy, unite, tmp_path):
    assert unite("export", model_copy, "--format", "triton", "--precision", "fp16", "--out", tmp_path / "repo")[0] == 0
    home = tmp_path / "repo/unite"
    config, graph = (
        text_format.Parse((home / "config.pbtxt").read_text(), ModelConfig()),
        onnx.load(home / "1/model.onnx").graph,
    )
    assert (config.platform, config.input[0].data_type) == ("onnxruntime_onnx", TYPE_UINT8)
    assert config.HasField("dynamic_batching")
    for declared, actual in zip([*config.input, *config.output], [*graph.input, *graph.output], strict=True):
        assert (declared.name, [-1, *declared.dims]) == (
            actual.name,
            [d.dim_value or -1 for d in actual.type.tensor_type.shape.dim],
        )
    assert (home / config.output[0].label_filename).read_text() == "left\nright\n"
    assert "is not empty" in unite("export", model_copy, "--format", "triton", "--out", tmp_path / "repo")[2]


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8", "fp8"])
def test_each_precision_loads_with_the_options_that_triton_is_given(quantised, tmp_path, precision):
    home = Run(quantised).export("triton", tmp_path, precision=precision) / "unite"
    config = text_format.Parse((home / "config.pbtxt").read_text(), ModelConfig())
    optimisation = config.optimization
    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = {-1: levels.ORT_ENABLE_BASIC, 0: levels.ORT_ENABLE_ALL}[optimisation.graph.level]
    session = onnxruntime.InferenceSession(home / "1/model.onnx", options, ["CPUExecutionProvider"])
    manifest = ModelFolder.open(quantised).manifest
    declared = {output.name: output.dims[-1] for output in config.output}
    assert declared == {output.name: output.shape[-1] for output in session.get_outputs()}
    answers, measured = session.run(["probabilities", "view_measures"], {"views": probe_views(manifest)[:, None]})
    assert reproduces(np.hstack([answers, measured[:, 0]]), manifest.references[precision], precision)
    assert optimisation.graph.level == (-1 if precision == "fp8" else 0)  # up to 1.30, the default rejects FP8
    on_cuda = [dict(each.parameters) for each in optimisation.execution_accelerators.gpu_execution_accelerator]
    assert on_cuda == ([{"use_tf32": "0"}] if precision == "fp32" else [])


def test_the_portable_graph_gives_the_fused_ones_answers(finished_run, domains):
    views = Predictor(finished_run).views(domains / "test/left/0.mp4")
    portable, fused = (
        OnnxBackend(finished_run / "model" / name, "cpu", "fp32", 12)(views)
        for name in ("model.onnx", "model.fused.onnx")
    )
    np.testing.assert_allclose(np.log(portable), np.log(fused), atol=1e-3)
