"""What the rewrites of a graph share."""

from onnx import GraphProto, ModelProto, NodeProto

_LARGE_SIDE = 32


def large_products(model: ModelProto) -> list[NodeProto]:
    """In the order that they run."""
    large = {tensor.name for tensor in model.graph.initializer if min(tensor.dims[:2], default=0) >= _LARGE_SIDE}
    return [node for node in model.graph.node if node.op_type == "MatMul" and node.input[1] in large]


def cast_input_first(graph: GraphProto) -> None:
    """TensorRT 10 lets only a cast read uint8, so the input's shape is taken from the cast's result."""
    pixels = graph.input[0].name
    cast = next(node for node in graph.node if node.op_type == "Cast" and node.input[0] == pixels)
    for node in graph.node:
        if node.op_type == "Shape" and node.input[0] == pixels:
            node.input[0] = cast.output[0]
    graph.node.sort(key=lambda node: node.output[0] != cast.output[0])


def drop_unused(graph: GraphProto) -> None:
    used = {name for node in graph.node for name in node.input}
    for tensors in (graph.initializer, graph.value_info):
        for index in reversed(range(len(tensors))):
            if tensors[index].name not in used:
                del tensors[index]
