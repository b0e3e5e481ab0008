"""Write a graph twice: with attention in standard operators, and fused for ONNX Runtime, sharing one set of weights.

MatMul and Softmax are the one form that every runtime takes, and TensorRT fuses them itself. ONNX Runtime does not.
"""

from pathlib import Path

import onnx
import onnx.parser
from onnx import ModelProto, NodeProto, TensorProto, TypeProto
from onnx.external_data_helper import ExternalDataInfo, set_external_data, uses_external_data

from unite_sdk.export.editing import cast_input_first
from unite_sdk.runtime.manifest import ModelFolder, graph_name

ATTENTION = "MultiHeadAttention"
_SHARED_BYTES = 1024  # smaller constants may be shapes, which a runtime must find in the graph itself
_SPELT_OUT = """
attention (query, key, value) => (output) {{
    by_head = Constant <value_ints = [0, 0, {heads}, {width}]> ()
    joined = Constant <value_ints = [0, 0, {all_heads}]> ()
    wide_scale = Constant <value_float = {scale}> ()
    scale = Cast <to = {dtype}> (wide_scale)
    narrow_query = Cast <to = {dtype}> (query)
    narrow_key = Cast <to = {dtype}> (key)
    narrow_value = Cast <to = {dtype}> (value)
    q0 = Reshape (narrow_query, by_head)
    k0 = Reshape (narrow_key, by_head)
    v0 = Reshape (narrow_value, by_head)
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
    narrow_output = Reshape (by_token, joined)
    output = Cast <to = {outer_dtype}> (narrow_output)
}}
"""


def write_graphs(model: ModelProto, folder: Path, precision: str) -> list[str]:
    """The names of the files written, the portable one first. `model` loses its weights."""
    cast_input_first(model.graph)
    portable, content = graph_name(precision), _portable(model, precision).SerializeToString()
    (folder / portable).write_bytes(content)
    if not any(node.op_type == ATTENTION for node in model.graph.node):
        return [portable]
    offset = 0
    for tensor in model.graph.initializer:
        if len(weights := tensor.raw_data) >= _SHARED_BYTES:
            offset = content.index(weights, offset)
            set_external_data(tensor, portable, offset, len(weights))
            tensor.ClearField("raw_data")
            offset += len(weights)
    (folder / graph_name(precision, fused=True)).write_bytes(model.SerializeToString())
    return [portable, graph_name(precision, fused=True)]


def read_graph(model: ModelFolder) -> ModelProto:
    """The FP32 graph that the others are derived from."""
    portable, fused = model.verified(graph_name("fp32")), graph_name("fp32", fused=True)
    if not model.has(fused):
        return onnx.load_from_string(portable.read_bytes())
    graph = onnx.load_from_string(model.verified(fused).read_bytes())
    with portable.open("rb") as weights:  # onnx's own loader refuses links, which DVC and git-annex make
        for tensor in filter(uses_external_data, graph.graph.initializer):
            place = ExternalDataInfo(tensor)
            weights.seek(place.offset or 0)
            tensor.raw_data = weights.read(place.length)
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
    return graph


def _portable(fused: ModelProto, precision: str) -> ModelProto:
    model = ModelProto()
    model.CopyFrom(fused)
    types = {value.name: value.type.tensor_type for value in model.graph.value_info}
    dtype = TensorProto.FLOAT if precision == "fp32" else TensorProto.FLOAT16  # TensorRT fuses only the latter
    del model.graph.node[:], model.opset_import[:]
    model.opset_import.extend(opset for opset in fused.opset_import if not opset.domain)
    for node in fused.graph.node:
        if node.op_type == ATTENTION:
            model.graph.node.extend(_spell_out(node, types[node.output[0]], dtype))
        else:
            model.graph.node.append(node)
    return model


def _spell_out(attention: NodeProto, output: TypeProto.Tensor, dtype: TensorProto.DataType) -> list[NodeProto]:
    heads = onnx.helper.get_node_attr_value(attention, "num_heads")
    all_heads = output.shape.dim[-1].dim_value
    width = all_heads // heads
    text = _SPELT_OUT.format(
        heads=heads, width=width, all_heads=all_heads, scale=width**-0.5, dtype=dtype, outer_dtype=output.elem_type
    )
    function = onnx.parser.parse_function('<domain: "unite">' + text)
    outer = dict(zip([*function.input, *function.output], [*attention.input, *attention.output], strict=True))
    for node in function.node:
        for names in (node.input, node.output):
            names[:] = [outer.get(name, f"{attention.name}/{name}") for name in names]
        node.name = f"{node.output[0]}/{node.op_type}"
    return list(function.node)
