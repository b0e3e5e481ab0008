"""Write lower precision into a graph. Only the large products change: norms, softmax, residuals and heads stay FP32."""

import logging
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper
from onnxruntime import quantization

from unite_sdk.export.attention import ATTENTION
from unite_sdk.video.pixels import Pixels

_LARGE_SIDE = 32
_FP8_LARGEST, _FP8_OPSET = 448.0, 19
# These run in FP16 when all that they are given, constants apart, already is.
_FOLLOWERS = {"Add", "Div", "Erf", "Mul", "Reshape", "Shape", "Sigmoid", "Slice", "Split"}


def to_fp16(model: ModelProto) -> ModelProto:
    """In place. Quantised products are left alone."""
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    types = {value.name: value.type.tensor_type for value in graph.value_info}
    floats = {name for name, kind in types.items() if kind.elem_type == TensorProto.FLOAT}
    floats |= {name for name, tensor in constants.items() if tensor.data_type == TensorProto.FLOAT}
    large = {node.name for node in _large_products(model)}
    halves: set[str] = set()
    twins: dict[str, str] = {}
    nodes: list[NodeProto] = []

    def twin(name: str) -> str:
        """The same value in the other precision."""
        if name not in twins:
            twins[name] = f"{name}.{'fp32' if name in halves else 'fp16'}"
            if name in constants:
                weights = numpy_helper.to_array(constants[name]).astype(np.float16)
                graph.initializer.append(numpy_helper.from_array(weights, twins[name]))
            else:
                kind = TensorProto.FLOAT if name in halves else TensorProto.FLOAT16
                nodes.append(helper.make_node("Cast", [name], [twins[name]], twins[name], to=kind))
        return twins[name]

    for node in graph.node:
        given = [name for name in node.input if name in floats and name not in constants]
        follows = node.op_type in _FOLLOWERS and given and halves.issuperset(given)
        is_half = bool(node.name in large or node.op_type == ATTENTION or follows)
        node.input[:] = [twin(name) if name in floats and (name in halves) != is_half else name for name in node.input]
        nodes.append(node)
        for name in floats.intersection(node.output) if is_half else ():
            halves.add(name)
            types[name].elem_type = TensorProto.FLOAT16
    del graph.node[:]
    graph.node.extend(nodes)
    used = {name for node in nodes for name in node.input}
    for tensors in (graph.initializer, graph.value_info):
        for index in reversed(range(len(tensors))):
            if tensors[index].name not in used:
                del tensors[index]
    return model


def quantise(model: ModelProto, precision: str, views: Iterable[Pixels]) -> ModelProto:
    """Q/DQ nodes in TensorRT's symmetric form, calibrated on `views` by ONNX Runtime's quantiser."""
    logging.disable(logging.WARNING)
    try:
        with tempfile.TemporaryDirectory() as folder, redirect_stdout(StringIO()):
            quantization.quantize_static(
                model,
                Path(folder) / "quantised.onnx",
                _Calibration(iter(views)),
                per_channel=True,
                activation_type=quantization.QuantType.QInt8,
                weight_type=quantization.QuantType.QInt8,
                op_types_to_quantize=["MatMul"],
                nodes_to_quantize=[node.name for node in _large_products(model)],
                extra_options={
                    "ActivationSymmetric": True,
                    "QuantizeBias": False,
                    "OpTypesToExcludeOutputQuantization": ["MatMul"],
                },
            )
            quantised = onnx.load(Path(folder) / "quantised.onnx")
            return quantised if precision == "int8" else _as_fp8(quantised)
    finally:
        logging.disable(logging.NOTSET)


def _as_fp8(model: ModelProto) -> ModelProto:
    """The same ranges, on FP8's grid. The quantiser's own FP8 clips at a few deviations, which CLIP cannot bear."""
    stretch, fp8 = _FP8_LARGEST / 127, helper.tensor_dtype_to_np_dtype(TensorProto.FLOAT8E4M3FN)
    scales = {node.input[1] for node in model.graph.node if node.op_type == "DequantizeLinear"}
    for tensor in model.graph.initializer:
        if tensor.name in scales:
            tensor.CopyFrom(
                numpy_helper.from_array((numpy_helper.to_array(tensor) / stretch).astype(np.float32), tensor.name)
            )
        elif tensor.data_type == TensorProto.INT8:
            tensor.CopyFrom(numpy_helper.from_array((numpy_helper.to_array(tensor) * stretch).astype(fp8), tensor.name))
    for value in model.graph.value_info:
        if value.type.tensor_type.elem_type == TensorProto.INT8:
            value.type.tensor_type.elem_type = TensorProto.FLOAT8E4M3FN
    next(opset for opset in model.opset_import if not opset.domain).version = _FP8_OPSET
    return model


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, views: Iterator[Pixels]) -> None:
        self._views = views

    def get_next(self) -> dict[str, Pixels] | None:
        return next(({"views": view[None, None]} for view in self._views), None)


def _large_products(model: ModelProto) -> list[NodeProto]:
    large = {tensor.name for tensor in model.graph.initializer if min(tensor.dims[:2], default=0) >= _LARGE_SIDE}
    return [node for node in model.graph.node if node.op_type == "MatMul" and node.input[1] in large]
