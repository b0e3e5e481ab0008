"""Write a graph's large products and attention in FP16. Norms, softmax, residuals and heads stay FP32."""

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from unite_sdk.export.attention import ATTENTION
from unite_sdk.export.editing import drop_unused, large_products

# These run in FP16 when all that they are given, constants apart, already is.
_FOLLOWERS = {"Add", "Div", "Erf", "Mul", "Reshape", "Shape", "Sigmoid", "Slice", "Split"}


def to_fp16(model: ModelProto) -> ModelProto:
    """In place."""
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    types = {value.name: value.type.tensor_type for value in graph.value_info}
    floats = {name for name, kind in types.items() if kind.elem_type == TensorProto.FLOAT}
    floats |= {name for name, tensor in constants.items() if tensor.data_type == TensorProto.FLOAT}
    large = {node.name for node in large_products(model)}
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
    drop_unused(graph)
    return model
