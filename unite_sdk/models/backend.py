"""The PyTorch back end of `Predictor`. In FP32 it is the reference that exports must match."""

import threading
import time

import torch
from torch import Tensor, nn

from unite_sdk.common.progress import say
from unite_sdk.errors import UniteError
from unite_sdk.models.vit import Encoder, narrow_weights
from unite_sdk.runtime.backends.base import Backend, Probabilities
from unite_sdk.runtime.backends.providers import TORCH
from unite_sdk.runtime.manifest import Manifest
from unite_sdk.runtime.probes import probe_views, reproduces
from unite_sdk.training.device import can_compile
from unite_sdk.video.pixels import Pixels

_COMPILE_AFTER_SECONDS = 60  # of model time: about what compiling costs, so it never more than doubles a job
_GRAPH_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 36, 48, 72)


class TorchBackend(Backend):
    name = TORCH.name

    def __init__(self, network: nn.Module, manifest: Manifest) -> None:
        self.network, self.device = network, str(next(network.parameters()).device)
        self.batch = TORCH.batch_size(manifest, self.device, self.precision)

    @torch.inference_mode()
    def __call__(self, views: Pixels) -> Probabilities:
        # cuDNN's default, TF32, would move a ResNet's probabilities by more than the export check allows.
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return self._scores(torch.from_numpy(views).to(self.device)).cpu().numpy()

    def _scores(self, views: Tensor) -> Tensor:
        _, *by_view = self.network(views[None])
        return torch.cat([output[0].float() for output in by_view], dim=-1)


class Bf16Backend(TorchBackend):
    precision = "bf16"

    def __init__(self, network: nn.Module, manifest: Manifest) -> None:
        super().__init__(network, manifest)
        narrow_weights(network, torch.bfloat16)

    def __call__(self, views: Pixels) -> Probabilities:
        with torch.autocast("cpu", torch.bfloat16):
            return super().__call__(views)


class HalfBackend(TorchBackend):
    """FP16 matrices with FP32 norms, softmax and residuals, replayed as CUDA graphs. Only a GPU can execute it."""

    precision = "fp16"
    concurrency = 2

    def __init__(self, network: nn.Module, manifest: Manifest) -> None:
        super().__init__(network, manifest)
        self._manifest = manifest
        self._computing = threading.Lock()
        self._upload = torch.cuda.Stream(self.device)
        self._capture = torch.cuda.Stream(self.device)  # PyTorch's own is one for all devices
        self._encoders = [module for module in network.modules() if isinstance(module, Encoder)]
        narrow_weights(network, torch.float16)
        self._input = torch.zeros(self.batch, *manifest.view_shape, dtype=torch.uint8, device=self.device)
        self._sizes = [size for size in _GRAPH_SIZES if size < self.batch] + [self.batch]
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}
        self._memory = torch.cuda.graph_pool_handle()
        self._seconds, self._is_tuned = 0.0, not can_compile(torch.device(self.device))

    @torch.no_grad()
    def __call__(self, views: Pixels) -> Probabilities:
        if self._seconds > _COMPILE_AFTER_SECONDS:
            self.tune()
        with torch.cuda.stream(self._upload):
            pixels = torch.from_numpy(views).pin_memory().to(self.device, non_blocking=True)
        self._upload.synchronize()
        with self._computing, torch.cuda.device(self.device):
            started = time.perf_counter()
            self._input[: len(views)] = pixels
            graph, output = self._graph(next(size for size in self._sizes if size >= len(views)))
            graph.replay()
            answers = output[: len(views)].cpu().numpy()
            self._seconds += time.perf_counter() - started
        return answers

    @torch.no_grad()
    def tune(self) -> None:
        with self._computing, torch.cuda.device(self.device):
            if self._is_tuned:
                return
            self._is_tuned = True
            say("Compiling the model.")
            probes = torch.from_numpy(probe_views(self._manifest)).to(self.device)
            eager = self._forward(probes).cpu().numpy()
            for encoder in self._encoders:
                encoder.compile_blocks()
            if not reproduces(self._forward(probes).cpu().numpy(), eager, self.precision):
                raise UniteError("The compiled model gives other answers. Set TORCH_COMPILE_DISABLE=1.")
            self._graphs.clear()
            self._memory = torch.cuda.graph_pool_handle()
            for size in reversed(self._sizes):  # the smaller ones then fit in the memory of the largest
                self._graph(size)

    def _forward(self, views: Tensor) -> Tensor:
        with torch.autocast("cuda", torch.float16, cache_enabled=False):
            return self._scores(views)

    def _graph(self, size: int) -> tuple[torch.cuda.CUDAGraph, Tensor]:
        if size not in self._graphs:
            self._forward(self._input[:size])  # compiling and choosing kernels cannot be captured
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, self._memory, self._capture, capture_error_mode="thread_local"):
                output = self._forward(self._input[:size])
            self._graphs[size] = graph, output
        return self._graphs[size]


def run_network(network: nn.Module, manifest: Manifest, precision: str) -> TorchBackend:
    """Below FP32, the network's weights are rounded in place."""
    return {"fp32": TorchBackend, "bf16": Bf16Backend, "fp16": HalfBackend}[precision](network, manifest)
