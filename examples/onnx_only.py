"""Classify saved views with ONNX Runtime alone: python onnx_only.py model.onnx views.npy"""

import json
import os
import sys

import numpy as np

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it is read on import
import onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
views = np.load(sys.argv[2])  # uint8 RGB [views, frames, size, size, 3], as `Predictor.views` gives
(probabilities,) = session.run(["probabilities"], {"views": views[None]})
print(json.dumps(dict(zip(classes, probabilities[0].tolist(), strict=True))))
