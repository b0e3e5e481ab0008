"""ONNX Runtime, on the CPU or on CUDA."""

import math
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

from unite_sdk.common.cores import CORES
from unite_sdk.errors import UniteError
from unite_sdk.runtime.backends.base import Backend, Probabilities, view_outputs
from unite_sdk.runtime.backends.providers import ONNX
from unite_sdk.runtime.cpu import native_precisions
from unite_sdk.runtime.manifest import ModelFolder, graph_name
from unite_sdk.video.pixels import Pixels

_CUDA_HINT = 'Use `pip uninstall -y onnxruntime onnxruntime-gpu`, then `pip install "onnxruntime-gpu[cuda,cudnn]"`.'
_TUNE_AFTER_SECONDS = 5
_VIEWS_A_CORE = 2, 3  # the fewest that repay sharing a batch out, and the most that stay in a core's cache


class OnnxBackend(Backend):
    name = ONNX.name

    def __init__(self, path: Path, device: str, precision: str, batch: int) -> None:
        self.device, self.precision, self.batch = device, precision, batch
        self.concurrency = 1 if device == "cpu" else 2
        self._path = path.absolute()
        self._stamp = path.stat().st_ctime_ns
        self._session = open_session(path, device, precision)
        self._one_core: onnxruntime.InferenceSession | None = None
        self._seconds = 0.0

    def __call__(self, views: Pixels) -> Probabilities:
        if self._seconds > _TUNE_AFTER_SECONDS:
            self.tune()
        if self._one_core and len(views) >= _VIEWS_A_CORE[0] * CORES:
            parts = np.array_split(views, CORES * math.ceil(len(views) / (CORES * _VIEWS_A_CORE[1])))
            with ThreadPoolExecutor(CORES) as pool:
                return np.concatenate(list(pool.map(partial(_run, self._one_core), parts)))
        started = time.perf_counter()
        answers = _run(self._session, views)
        self._seconds += time.perf_counter() - started
        return answers

    def tune(self) -> None:
        """Cores that each take their own views never wait for one another: a tenth faster, for the weights twice."""
        is_worthwhile = self.device == "cpu" and 1 < CORES <= self.batch // _VIEWS_A_CORE[0]
        # A long job must not pick up a model that has replaced or removed the one it began with.
        with suppress(FileNotFoundError):
            if is_worthwhile and not self._one_core and self._stamp == self._path.stat().st_ctime_ns:
                self._one_core = open_session(self._path, self.device, self.precision, threads=1)


def has_cuda() -> bool:
    return "CUDAExecutionProvider" in onnxruntime.get_available_providers()


def open_session(
    graph: Path | bytes, device: str, precision: str, threads: int = CORES
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = threads
    options.enable_mem_pattern = False  # it would keep a plan, and its memory, for every batch size
    options.add_session_config_entry("session.force_spinning_stop", "1")  # idle threads leave the cores to decoders
    if "int8" not in native_precisions():  # at half the speed, but sums would overflow otherwise
        options.add_session_config_entry("session.x64quantprecision", "1")
    if precision == "fp8":  # up to 1.30 at least, the rewrites meant for INT8 make the graph invalid
        options.add_session_config_entry("session.disable_quant_qdq", "1")
    if device == "cpu":
        return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    return _cuda_session(graph, options, device)


def _cuda_session(
    graph: Path | bytes, options: onnxruntime.SessionOptions, device: str
) -> onnxruntime.InferenceSession:
    if not has_cuda():
        raise UniteError(f"This ONNX Runtime was built without CUDA. {_CUDA_HINT}")
    # TF32 would move FP32 probabilities by more than the export check allows.
    cuda = {"device_id": device[5:], "use_tf32": "0", "arena_extend_strategy": "kSameAsRequested"}
    with redirect_stdout(sys.stderr):  # it prints its complaints, and stdout is for results
        onnxruntime.preload_dlls()
        session = onnxruntime.InferenceSession(
            graph, options, [("CUDAExecutionProvider", cuda), "CPUExecutionProvider"]
        )
    session.disable_fallback()  # or a CUDA failure would move the session to the CPU unannounced
    if session.get_providers()[0] != "CUDAExecutionProvider":
        raise UniteError(
            f"ONNX Runtime could not start CUDA: it needs CUDA {onnxruntime.cuda_version}, cuDNN, "
            f"and a driver that supports them. {_CUDA_HINT}"
        )
    return session


def _run(session: onnxruntime.InferenceSession, views: Pixels) -> Probabilities:
    outputs = view_outputs([output.name for output in session.get_outputs()])
    return np.concatenate(session.run(outputs, {"views": views[None]}), axis=-1)[0]


def open_model(model: ModelFolder, device: str, precision: str) -> OnnxBackend:
    fused = graph_name(precision, fused=True)
    with model.verifying(graph_name(precision)) as path:
        # DVC and git-annex make files links. ONNX Runtime will not follow one to the weights that a graph borrows.
        if model.has(fused) and not (path.is_symlink() or path.with_name(fused).is_symlink()):
            path = model.verified(fused)
        return OnnxBackend(path, device, precision, ONNX.batch_size(model.manifest, device, precision))
