"""TensorRT 10.3 to 11.x, or TensorRT-RTX: build an engine from the ONNX graph, keep it, and run it."""
