"""What work should cost on this CPU: its arithmetic at the matrix rate, and the bare library calls that it needs."""

import hashlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import av
import cv2
import numpy as np
import open_clip
import timm
import torch
from av.video.reformatter import VideoReformatter
from torch import nn

from timing import seconds
from unite_sdk.common.cores import CORES
from unite_sdk.export import quantise
from unite_sdk.methods.networks import load_network
from unite_sdk.methods.unite.estimate import matrix_rate
from unite_sdk.models.vit import Block
from unite_sdk.runtime.backends.providers import PROVIDERS
from unite_sdk.runtime.batching import Batcher
from unite_sdk.runtime.manifest import ModelFolder
from unite_sdk.runtime.probes import probe_views
from unite_sdk.video.encode import write_video

_LIBRARY_CALLS = (
    (torch.onnx, "export"),
    (quantise, "observe"),
    (open_clip, "create_model"),
    (timm, "create_model"),
    (torch, "_fused_adam_"),
    (torch, "_fused_adamw_"),
)


class Meter:
    """Adds up the cost of what this process does while `counting`."""

    def __init__(self) -> None:
        self.rate = self.cost = self.view_cost = 0.0
        """`view_cost` is of one view in an exported graph, where no hook reaches."""

    def measure_rate(self) -> None:
        """A virtual machine's speed drifts, so this is done before each part."""
        self.rate = max(matrix_rate(torch.device("cpu")) for _ in range(20))

    @contextmanager
    def counting(self) -> Iterator[None]:
        run_graph = Batcher.__call__

        def counted(batcher: Batcher, views: np.ndarray, **options: Any) -> np.ndarray:
            self.cost += len(views) * self.view_cost * PROVIDERS[batcher.backend.name].runs_graphs
            return run_graph(batcher, views, **options)

        with ExitStack() as stack:
            stack.enter_context(nn.modules.module.register_module_forward_hook(self._count))
            stack.enter_context(patch.object(Batcher, "__call__", counted))
            for library, name in _LIBRARY_CALLS:
                stack.enter_context(patch.object(library, name, self._at_its_own_time(getattr(library, name))))
            yield

    def measure_view(self, model: ModelFolder) -> None:
        before = self.cost
        with torch.no_grad():
            load_network(model)(torch.from_numpy(probe_views(model.manifest)[None, :1]))
        self.view_cost, self.cost = self.cost - before, before

    def _count(self, module: nn.Module, inputs: tuple[torch.Tensor, ...], output: Any) -> None:
        if torch.compiler.is_exporting() or not isinstance(module, nn.Linear | nn.Conv2d | Block):
            return
        if isinstance(module, Block):  # attention, and the MLP, which may bypass its modules
            tokens = inputs[0].shape[1]
            products = 2 * output.numel() * (tokens + module.fc1.out_features * module.quick_gelu)
        else:
            products = output.numel() * module.weight[0].numel()
        self.cost += 2 * products * (3 if output.requires_grad else 1) / self.rate

    def _at_its_own_time(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any, **options: Any) -> Any:
            results = []
            self.cost += seconds(lambda: results.append(function(*arguments, **options)))
            return results[0]

        return timed


def decoding(videos: Sequence[Path], kept: int, short_side: int) -> float:
    """Plain PyAV, a file a core: decode every frame, and scale `kept` of each file's. Files must be alike."""
    return _decoding(videos[0], kept, short_side) * len(videos)


@cache
def _decoding(video: Path, kept: int, short_side: int) -> float:
    def read(_: int) -> None:
        with av.open(str(video)) as container:
            scaler, container.streams.video[0].codec_context.thread_count = VideoReformatter(), 1
            for number, frame in enumerate(container.decode(video=0)):
                if number < kept:
                    size = short_side * frame.width // frame.height, short_side
                    scaler.reformat(frame, *size, "rgb24", interpolation="AREA", threads=1).to_ndarray()

    with ThreadPoolExecutor(CORES) as pool:
        return seconds(lambda: list(pool.map(read, range(CORES))), repeats=2) / CORES


def writing(size: int, folder: Path, durable: bool = False) -> float:
    content = bytes(size)
    with tempfile.TemporaryFile(dir=folder) as file:
        return seconds(lambda: (file.write(content), durable and os.fsync(file.fileno())))


def verifying(path: Path) -> float:
    with path.open("rb") as file:
        return seconds(lambda: hashlib.file_digest(file, "sha256"))


def verified_copy(path: Path) -> float:
    return verifying(path) + writing(path.stat().st_size, path.parent, True)


def encoding(frames: int, width: int, height: int) -> float:
    """x264 at its fastest, on one core."""
    picture = np.random.default_rng(0).integers(256, size=(height // 8, width // 8, 3), dtype=np.uint8)
    pictures = [np.roll(picture, at, axis=1).repeat(8, axis=0).repeat(8, axis=1) for at in range(frames)]
    with tempfile.TemporaryDirectory() as folder:
        return seconds(lambda: write_video(Path(folder) / "clip.mp4", pictures, preset="ultrafast"))


def listing_packets(video: Path) -> float:
    with av.open(str(video)) as container:
        return seconds(lambda: sum(1 for _ in container.demux(video=0)))


def optical_flow(fields: int, width: int, height: int) -> float:
    cv2.setNumThreads(1)
    scene = cv2.resize(np.random.default_rng(0).integers(256, size=(16, 16), dtype=np.uint8), (width + 2, height))
    estimator, pair = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM), (scene[:, 2:], scene[:, :-2])
    return fields * seconds(lambda: estimator.calc(*map(np.ascontiguousarray, pair), None), repeats=5) / CORES


@cache
def starting(code: str) -> float:
    """A new Python that runs `code`."""
    return seconds(lambda: subprocess.run([sys.executable, "-c", code], check=True), repeats=2)
