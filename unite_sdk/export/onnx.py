"""Trace a network to ONNX: uint8 views in, averaged probabilities out."""

import json
import logging
import warnings

import onnx
import onnx_ir.passes.common
import onnxscript.optimizer
import torch

from unite_sdk.runtime.manifest import Manifest

OPSET = 18
_ANY_SIZE = 1 << 30


def trace(network: torch.nn.Module, manifest: Manifest) -> onnx.ModelProto:
    """FP32, with attention as single nodes. Every graph that we ship is derived from this one."""
    # Sizes of 1, or equal ones, would be fixed in the graph.
    example = torch.zeros(2, 3, *manifest.view_shape, dtype=torch.uint8)
    outputs = ["probabilities", "view_probabilities"]
    if manifest.measures:
        outputs.append("view_measures")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            network,
            (example,),
            dynamo=True,
            opset_version=OPSET,
            input_names=["views"],
            output_names=outputs,
            dynamic_shapes={"views": {0: "batch", 1: "views"}},
            optimize=False,
            verbose=False,
        )
    assert program is not None
    # By default, only small constants are folded. The patch embedding's weights are rearranged too.
    onnxscript.optimizer.optimize(program.model, input_size_limit=_ANY_SIZE, output_size_limit=_ANY_SIZE)
    # The exporter's notes hold stack traces, and with them this machine's paths.
    onnx_ir.passes.common.ClearMetadataAndDocStringPass()(program.model)
    program.model.metadata_props["classes"] = json.dumps(manifest.classes)
    return program.model_proto
