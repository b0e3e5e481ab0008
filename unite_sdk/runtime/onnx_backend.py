"""ONNX Runtime, on the CPU or on CUDA."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnxruntime

from unite_sdk.errors import UniteError
from unite_sdk.runtime.backends import Backend, Probabilities, batch_size
from unite_sdk.runtime.manifest import ModelFolder, graph_name
from unite_sdk.video.pixels import Pixels
from unite_sdk.video.workers import CORES


class OnnxBackend(Backend):
    name = "onnx"

    def __init__(self, path: Path, device: str, precision: str, batch: int) -> None:
        self.device, self.precision, self.batch = device, precision, batch
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = CORES
        options.enable_mem_pattern = False  # it would keep a plan, and its memory, for every batch size
        options.add_session_config_entry("session.force_spinning_stop", "1")  # idle threads leave the cores to decoders
        options.add_session_config_entry("session.x64quantprecision", "1")  # or INT8 sums overflow without VNNI
        providers: list[object] = ["CPUExecutionProvider"]
        if device != "cpu":
            onnxruntime.preload_dlls()
            # TF32 would move FP32 probabilities by more than the export check allows.
            cuda = {"device_id": device[5:], "use_tf32": "0", "arena_extend_strategy": "kSameAsRequested"}
            providers.insert(0, ("CUDAExecutionProvider", cuda))
            self.lanes = 2
        self._session = onnxruntime.InferenceSession(str(path), options, providers)
        self._session.disable_fallback()  # or a CUDA failure would move the session to the CPU unannounced
        if device != "cpu" and self._session.get_providers()[0] != "CUDAExecutionProvider":
            raise UniteError(
                "ONNX Runtime could not start CUDA: it needs the CUDA and cuDNN versions it was built for. "
                "Install them, or pass `--backend torch` or `--device cpu`."
            )

    def __call__(self, views: Pixels) -> Probabilities:
        return self._session.run(["view_probabilities"], {"views": views[None]})[0][0]


def open_model(model: ModelFolder, device: str, precision: str) -> OnnxBackend:
    portable, fused = graph_name(precision), graph_name(precision, fused=True)
    with ThreadPoolExecutor(1) as pool:
        hashing = pool.submit(model.verified, portable)
        try:
            path = model.verified(fused) if model.has(fused) else model.path / portable
            return OnnxBackend(path, device, precision, batch_size(model.manifest, device))
        finally:
            hashing.result()  # a damaged file is the better explanation of any failure above
