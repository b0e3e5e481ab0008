"""A stand-in for TensorRT. A plan is its graph's path and its profile, in JSON, and ONNX Runtime runs it on the CPU.

STAND_IN_FAULT breaks it as real installations break: at `import`, in the `builder`, or in the engine's `last row`.
"""

import ctypes
import json
import math
import os
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import onnxruntime

_FAULT = os.environ.get("STAND_IN_FAULT")
if _FAULT == "import":
    raise ImportError("libnvinfer.so.10: cannot open shared object file")

__version__ = "10.3.0"
BuilderFlag = Logger = MemoryPoolType = NetworkDefinitionCreationFlag = ProfilingVerbosity = MagicMock()


class OnnxParser:
    def __init__(self, network, logger):
        self._network = network

    def parse_from_file(self, path):
        self._network.graph = path
        return True


class Builder:
    def __init__(self, logger):
        if _FAULT == "builder":
            raise TypeError("pybind11::init(): factory function returned nullptr")

    def create_network(self, flags):
        return SimpleNamespace()

    def create_optimization_profile(self):
        return MagicMock()

    def create_builder_config(self):
        return MagicMock(**{"create_timing_cache.return_value.serialize.return_value": b"timings"})

    def build_serialized_network(self, network, config):
        config.add_optimization_profile.assert_called_once()
        _, *shapes = config.add_optimization_profile.call_args.args[0].set_shape.call_args.args
        return json.dumps({"graph": network.graph, "shapes": shapes}).encode()


class Runtime:
    def __init__(self, logger):
        pass

    def deserialize_cuda_engine(self, plan):
        return _Engine(**json.loads(plan))


class _Engine:
    def __init__(self, graph, shapes):
        self.session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
        self.outputs = {output.name: output.shape for output in self.session.get_outputs()}
        self.num_io_tensors = 1 + len(self.outputs)
        self.shapes = shapes

    def get_tensor_name(self, index):
        return ["views", *self.outputs][index]

    def get_tensor_profile_shape(self, name, profile):
        return self.shapes

    def create_execution_context(self):
        return _Context(self)


class _Context:
    def __init__(self, engine):
        self._engine = engine
        self._addresses = {}

    def set_input_shape(self, name, shape):
        least, _, most = self._engine.shapes
        assert all(low <= size <= high for low, size, high in zip(least, shape, most, strict=True))
        self._shape = shape

    def get_tensor_shape(self, name):
        sizes = enumerate(self._engine.outputs[name])
        return [size if isinstance(size, int) else self._shape[axis] for axis, size in sizes]

    def set_tensor_address(self, name, address):
        self._addresses[name] = address

    def execute_async_v3(self, stream):
        views = ctypes.string_at(self._addresses["views"], math.prod(self._shape))
        results = self._engine.session.run(None, {"views": np.frombuffer(views, np.uint8).reshape(self._shape)})
        for name, result in zip(self._engine.outputs, results, strict=True):
            if _FAULT == "last row" and len(result) == self._engine.shapes[-1][0]:
                result[-1] = 0
            ctypes.memmove(self._addresses[name], result.tobytes(), result.nbytes)
        return True
