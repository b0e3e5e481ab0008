"""Write a graph twice: with attention in standard operators, and fused for ONNX Runtime, sharing one set of weights.

MatMul and Softmax are the one form that every runtime takes, and TensorRT fuses them itself. ONNX Runtime does not.
"""

from pathlib import Path

import onnx
import onnx.parser
from onnx import ModelProto, NodeProto, TensorProto

from unite_sdk.runtime.manifest import graph_name

ATTENTION = "MultiHeadAttention"
_SHARED_BYTES = 1024  # smaller constants may be shapes, which a runtime must find in the graph itself
_SPELT_OUT = """
attention (query, key, value) => (output) {{
    by_head = Constant <value_ints = [0, 0, {heads}, {width}]> ()
    joined = Constant <value_ints = [0, 0, {all_heads}]> ()
    wide_scale = Constant <value_float = {scale}> ()
    scale = Cast <to = {dtype}> (wide_scale)
    q0 = Reshape (query, by_head)
    k0 = Reshape (key, by_head)
    v0 = Reshape (value, by_head)
    q1 = Transpose <perm = [0, 2, 1, 3]> (q0)
    k = Transpose <perm = [0, 2, 3, 1]> (k0)
    v = Transpose <perm = [0, 2, 1, 3]> (v0)
    q = Mul (q1, scale)
    scores = MatMul (q, k)
    wide_scores = Cast <to = 1> (scores)
    wide_weights = Softmax <axis = -1> (wide_scores)
    weights = Cast <to = {dtype}> (wide_weights)
    attended = MatMul (weights, v)
    by_token = Transpose <perm = [0, 2, 1, 3]> (attended)
    output = Reshape (by_token, joined)
}}
"""


def write_graphs(model: ModelProto, folder: Path, precision: str) -> list[str]:
    """The names of the files written, the portable one first. `model` loses its weights."""
    portable, content = graph_name(precision), _portable(model).SerializeToString()
    (folder / portable).write_bytes(content)
    if not any(node.op_type == ATTENTION for node in model.graph.node):
        return [portable]
    offset = 0
    for tensor in model.graph.initializer:
        if len(weights := tensor.raw_data) >= _SHARED_BYTES:
            offset = content.index(weights, offset)
            onnx.external_data_helper.set_external_data(tensor, portable, offset, len(weights))
            tensor.ClearField("raw_data")
            offset += len(weights)
    (folder / graph_name(precision, fused=True)).write_bytes(model.SerializeToString())
    return [portable, graph_name(precision, fused=True)]


def _portable(fused: ModelProto) -> ModelProto:
    model = ModelProto()
    model.CopyFrom(fused)
    types = {value.name: value.type.tensor_type for value in model.graph.value_info}
    del model.graph.node[:], model.opset_import[:]
    model.opset_import.extend(opset for opset in fused.opset_import if not opset.domain)
    for node in fused.graph.node:
        if node.op_type == ATTENTION:
            output = types[node.output[0]]
            model.graph.node.extend(_spell_out(node, output.elem_type, output.shape.dim[-1].dim_value))
        else:
            model.graph.node.append(node)
    return model


def _spell_out(attention: NodeProto, dtype: TensorProto.DataType | int, all_heads: int) -> list[NodeProto]:
    heads = onnx.helper.get_node_attr_value(attention, "num_heads")
    width = all_heads // heads
    text = _SPELT_OUT.format(heads=heads, width=width, all_heads=all_heads, scale=width**-0.5, dtype=dtype)
    function = onnx.parser.parse_function('<domain: "unite">' + text)
    outer = dict(zip([*function.input, *function.output], [*attention.input, *attention.output], strict=True))
    for node in function.node:
        for names in (node.input, node.output):
            names[:] = [outer.get(name, f"{attention.name}/{name}") for name in names]
        node.name = f"{node.output[0]}/{node.op_type}"
    return list(function.node)
