"""Write a graph's large products in INT8 or FP8, as the symmetric Q/DQ nodes that every runtime takes.

A product gets one of three treatments:
- Most have each input channel moved onto the grid, while the weights take the inverse (SmoothQuant, Xiao et al., 2023).
  A ViT's channels differ a hundredfold in range, so one grid for all would waste most of it.
- In the later blocks, a GELU's channels fire rarely and hard, beyond any calibration. Each token gets its own scale.
- The patch embedding and the products of the pooled tokens lose the most and save the least. They stay as they are.

Shapes: I input channels and O output channels; weights are [I, O].
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from unite_sdk.export.calibration import Activations, observe
from unite_sdk.export.editing import drop_unused, large_products
from unite_sdk.video.pixels import Pixels

_SMOOTHING = 0.75  # how much of a channel's range its weights take over
_HEADROOM = 1.05  # new footage goes beyond the calibration's extremes
_LEAST_REACH = 0.2  # as a quantile of the channels': one that calibration hardly stirred may yet be active
_FEW_TOKENS = 0.25  # of a view's
_LATE = 0.5  # the share of the products that come before the first with a scale for each token
_GELU_ZERO = -96  # its place on the grid: a GELU goes only a little below zero
_FP8_OPSET = 19


@dataclass(frozen=True)
class Grid:
    kind: TensorProto.DataType
    largest: float
    is_even: bool
    """An even grid is as fine at its ends as at zero, so a channel may be centred on it."""

    def round(self, values: np.ndarray) -> np.ndarray:
        return (values.round() if self.is_even else values).astype(helper.tensor_dtype_to_np_dtype(self.kind))


GRIDS = {"int8": Grid(TensorProto.INT8, 127, is_even=True), "fp8": Grid(TensorProto.FLOAT8E4M3FN, 448, is_even=False)}


def quantise(model: ModelProto, precision: str, views: Iterable[Pixels]) -> ModelProto:
    """In place, calibrated on `views`."""
    products = large_products(model)
    seen = observe(model, [node.input[0] for node in products], views)
    most_tokens = max(activations.tokens for activations in seen.values())
    editor = _Editor(model, GRIDS[precision])
    for number, node in enumerate(products):
        activations = seen[node.input[0]]
        if number == 0 or activations.tokens < _FEW_TOKENS * most_tokens:
            editor.store_in_half(node)
        elif precision == "int8" and number >= _LATE * len(products) and editor.follows_gelu(node):
            editor.quantise_by_token(node, activations)
        else:
            editor.quantise_by_channel(node, activations)
    editor.finish()
    if precision == "fp8":
        next(opset for opset in model.opset_import if not opset.domain).version = _FP8_OPSET
    return model


def channel_steps(activations: Activations, weights: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """`step` and `offset`, each `[I]`, such that `x / step - offset` fits the grid."""
    centre = (activations.high + activations.low) / 2 * grid.is_even
    reach = np.maximum(activations.high - centre, centre - activations.low)
    needed = _HEADROOM * np.maximum(reach, np.quantile(reach, _LEAST_REACH) + 1e-6) / grid.largest
    step = needed**_SMOOTHING / (np.abs(weights).max(axis=1) + 1e-6) ** (1 - _SMOOTHING)
    step *= (needed / step).max()
    return step, (centre / step).round()  # whole, so that a GELU's many zeros stay exact


class _Editor:
    def __init__(self, model: ModelProto, grid: Grid) -> None:
        self._graph, self._grid = model.graph, grid
        self._constants = {tensor.name: tensor for tensor in model.graph.initializer}
        self._makers = {name: node for node in model.graph.node for name in node.output}
        self._readers = defaultdict[str, list[NodeProto]](list)
        for node in model.graph.node:
            for name in node.input:
                self._readers[name].append(node)
        self._before = defaultdict[str, list[NodeProto]](list)
        self._after = defaultdict[str, list[NodeProto]](list)

    def store_in_half(self, product: NodeProto) -> None:
        """Halves the file. A runtime widens the weights again as it loads them."""
        half = self._constant(f"{product.name}/half", self._array(product.input[1]).astype(np.float16))
        nodes = self._before[product.name]
        product.input[1] = _add(nodes, f"{product.name}/weights", "Cast", [half], to=TensorProto.FLOAT)

    def follows_gelu(self, product: NodeProto) -> bool:
        """Only the second half of an MLP narrows its input."""
        inputs, outputs = self._constants[product.input[1]].dims
        return inputs > outputs

    def quantise_by_channel(self, product: NodeProto, activations: Activations) -> None:
        weights = self._array(product.input[1])
        step, offset = channel_steps(activations, weights, self._grid)
        rounded = self._round(product, self._moved(product, 1 / step, -offset), step[:, None] * weights)
        # Puts back the offset, and what rounding the weights does to the average input.
        self._add_bias(product, activations.mean @ weights - (activations.mean / step - offset) @ rounded)

    def quantise_by_token(self, product: NodeProto, activations: Activations) -> None:
        name, source, output = product.name, product.input[0], product.output[0]
        before, after = self._before[name], self._after[name]
        above, below = self._grid.largest - _GELU_ZERO, self._grid.largest + _GELU_ZERO
        least_peak = self._constant(f"{name}/least_peak", np.float32(max(-activations.low.min(), 1e-6) * above / below))
        peak = _add(before, f"{name}/largest", "ReduceMax", [source, self._constant(f"{name}/axis", np.array([-1]))])
        peak = _add(before, f"{name}/peak", "Max", [peak, least_peak])
        gain = _add(before, f"{name}/gain", "Div", [self._constant(f"{name}/above", np.float32(above)), peak])
        scaled = _add(before, f"{name}/scaled", "Mul", [source, gain])
        moved = _add(before, f"{name}/moved", "Add", [scaled, self._constant(f"{name}/shift", np.float32(_GELU_ZERO))])

        weights = self._array(product.input[1])
        rounded = self._round(product, moved, weights)
        product.output[0] = f"{name}/product"
        unshift = self._constant(f"{name}/unshift", -_GELU_ZERO * rounded.sum(axis=0))
        _add(after, output, "Div", [_add(after, f"{name}/unshifted", "Add", [product.output[0], unshift]), gain])

    def finish(self) -> None:
        nodes = []
        for node in self._graph.node:
            nodes += [*self._before[node.name], node, *self._after[node.name]]
        del self._graph.node[:]
        self._graph.node.extend(nodes)
        drop_unused(self._graph)

    def _round(self, product: NodeProto, source: str, weights: np.ndarray) -> np.ndarray:
        """Multiply `source`, which already fits the grid, by `weights`. Returns them as the grid holds them."""
        name, grid, nodes = product.name, self._grid, self._before[product.name]
        unit = [self._constant(f"{name}/one", np.float32(1)), self._constant(f"{name}/zero", grid.round(np.zeros(())))]
        quantised = _add(nodes, f"{name}/quantised", "QuantizeLinear", [source, *unit])
        product.input[0] = _add(nodes, f"{name}/input", "DequantizeLinear", [quantised, *unit])

        scales = np.abs(weights).max(axis=0).clip(min=1e-12) / grid.largest
        stored = {"rounded": grid.round(weights / scales), "scales": scales, "zeros": grid.round(0 * scales)}
        constants = [self._constant(f"{name}/{key}", array) for key, array in stored.items()]
        product.input[1] = _add(nodes, f"{name}/weights", "DequantizeLinear", constants, axis=1)
        return stored["rounded"].astype(np.float32) * scales

    def _moved(self, product: NodeProto, factor: np.ndarray, shift: np.ndarray) -> str:
        """The product's input times `factor` plus `shift`. A layer norm does that for nothing."""
        name, source, nodes = product.name, product.input[0], self._before[product.name]
        norm = self._makers[source]
        if norm.op_type == "LayerNormalization" and len(self._readers[source]) == 1:
            norm.input[1] = self._constant(f"{name}/gain", self._array(norm.input[1]) * factor)
            norm.input[2] = self._constant(f"{name}/shift", self._array(norm.input[2]) * factor + shift)
            return source
        scaled = _add(nodes, f"{name}/scaled", "Mul", [source, self._constant(f"{name}/gain", factor)])
        return _add(nodes, f"{name}/moved", "Add", [scaled, self._constant(f"{name}/shift", shift)])

    def _add_bias(self, product: NodeProto, bias: np.ndarray) -> None:
        name, output = product.name, product.output[0]
        match self._readers[output]:
            case [reader] if reader.op_type == "Add" and reader.input[1] in self._constants:
                reader.input[1] = self._constant(f"{name}/bias", self._array(reader.input[1]) + bias)
                return
        product.output[0] = f"{name}/product"
        _add(self._after[name], output, "Add", [product.output[0], self._constant(f"{name}/bias", bias)])

    def _array(self, name: str) -> np.ndarray:
        return numpy_helper.to_array(self._constants[name])

    def _constant(self, name: str, array: ArrayLike) -> str:
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
        return name


def _add(nodes: list[NodeProto], output: str, operator: str, inputs: list[str], **attributes: Any) -> str:
    nodes.append(helper.make_node(operator, inputs, [output], f"{output}/{operator}", **attributes))
    return output
