"""Measure, channel by channel, the values inside a graph as it runs on real views."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import ModelProto, TensorProto, helper

from unite_sdk.runtime.backends.onnx import open_session
from unite_sdk.video.pixels import Pixels


@dataclass(frozen=True)
class Activations:
    """Each array is `[channels]`."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    tokens: int
    """In one view."""


def observe(model: ModelProto, names: Sequence[str], views: Iterable[Pixels]) -> dict[str, Activations]:
    outputs = model.graph.output
    outputs.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names)
    session = open_session(model.SerializeToString(), "cpu", "fp32")
    del outputs[-len(names) :]
    seen: dict[str, list[Activations]] = {name: [] for name in names}
    for view in views:
        for name, values in zip(names, session.run(names, {"views": view[None, None]}), strict=True):
            tokens = values.reshape(-1, values.shape[-1])
            seen[name].append(Activations(tokens.min(axis=0), tokens.max(axis=0), tokens.mean(axis=0), len(tokens)))
    return {name: _merged(parts) for name, parts in seen.items()}


def _merged(parts: list[Activations]) -> Activations:
    return Activations(
        low=np.min([part.low for part in parts], axis=0),
        high=np.max([part.high for part in parts], axis=0),
        mean=np.mean([part.mean for part in parts], axis=0),
        tokens=parts[0].tokens,
    )
