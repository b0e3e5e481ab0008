"""Write the ONNX graph: uint8 views in, averaged probabilities out."""

import json
import logging
import warnings
from pathlib import Path

import onnx_ir
import onnx_ir.passes.common
import torch

from unite_sdk.models.student import ViewAverage

# Attention stays MatMul and Softmax, the one form that every ONNX Runtime and TensorRT version takes.
OPSET = 18


def write_onnx(network: ViewAverage, classes: list[str], path: Path) -> None:
    shape = network.student.shape
    # Sizes of 1, or equal ones, would be fixed in the graph.
    example = torch.zeros(2, 3, shape.frames, shape.size, shape.size, 3, dtype=torch.uint8)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            network,
            (example,),
            dynamo=True,
            opset_version=OPSET,
            input_names=["views"],
            output_names=["probabilities", "view_probabilities"],
            dynamic_shapes={"views": {0: "batch", 1: "views"}},
            verbose=False,
        )
    assert program is not None
    # The exporter's notes hold stack traces, and with them this machine's paths.
    onnx_ir.passes.common.ClearMetadataAndDocStringPass()(program.model)
    program.model.metadata_props["classes"] = json.dumps(classes)
    onnx_ir.save(program.model, path, format="protobuf")
