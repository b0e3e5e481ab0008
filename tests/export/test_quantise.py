import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from unite_sdk.export.checks import mismatch
from unite_sdk.export.quantise import quantise
from unite_sdk.runtime.backends.onnx import open_session
from unite_sdk.runtime.manifest import ExportCheck


def products(*weights):
    """A graph that multiplies `views` by each matrix in turn."""
    names = ["views", *(f"x{number}" for number in range(len(weights)))]
    nodes = [helper.make_node("MatMul", [names[n], f"w{n}"], [names[n + 1]], f"n{n}") for n in range(len(weights))]
    constants = [numpy_helper.from_array(w.astype(np.float32), f"w{n}") for n, w in enumerate(weights)]
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in (names[0], names[-1])]
    graph = helper.make_graph(nodes, "products", *ends, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)


def error(model: onnx.ModelProto, calibration, tokens):
    """Of INT8, relative to each token's output, at worst."""

    def run():
        return open_session(model.SerializeToString(), "cpu", "int8").run(None, {"views": tokens.astype(np.float32)})[0]

    exact = run()
    quantise(model, "int8", [calibration.astype(np.float32)])
    assert any(tensor.data_type == TensorProto.INT8 for tensor in model.graph.initializer)
    return (np.linalg.norm(run() - exact, axis=-1) / np.linalg.norm(exact, axis=-1)).max()


def test_a_few_huge_channels_do_not_drown_the_others():
    """On one grid for all channels, the small ones would round to nothing."""
    rng, sizes = np.random.default_rng(0), np.where(np.arange(64) < 2, 300.0, 1.0)
    tokens = rng.normal(size=(2000, 64)) * sizes + 2 * sizes
    assert error(products(np.eye(64), rng.normal(size=(64, 64)) / sizes[:, None]), tokens, tokens[:100]) < 0.05


def test_a_late_gelu_may_fire_beyond_its_calibration():
    rng = np.random.default_rng(0)
    tokens = np.maximum(rng.normal(size=(200, 128)), -0.17)
    fired = tokens.copy()
    fired[::2, 5] = 50
    assert error(products(np.eye(128), rng.normal(size=(128, 32))), tokens, fired) < 0.03


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({}, None),
        ({"videos": 49}, "50 videos in 8 classes"),
        ({"classes": 7}, "50 videos in 8 classes"),
        ({"top1_agreement": 98.9}, "99% of FP32's labels"),
        ({"video_difference": 0.06}, "off by over 0.05"),
    ],
)
def test_what_it_takes_to_stand_in_for_fp32(change, reason):
    passing = {"videos": 100, "classes": 8, "max_difference": 0.2, "video_difference": 0.04, "top1_agreement": 99}
    found = mismatch(ExportCheck(**passing | change), classes=10)
    assert reason in found if reason else found is None
