"""The PyTorch back end of `Predictor`. It computes in FP32, as the reference that exports must match."""

import torch

from unite_sdk.models.storage import load_student
from unite_sdk.models.student import ViewAverage
from unite_sdk.runtime.backends import Probabilities
from unite_sdk.runtime.manifest import ModelFolder
from unite_sdk.training.device import torch_device
from unite_sdk.video.pixels import Pixels


class TorchBackend:
    def __init__(self, network: ViewAverage) -> None:
        self._network = network
        self.device = str(next(network.parameters()).device)

    @classmethod
    def open(cls, model: ModelFolder, device: str) -> "TorchBackend":
        return cls(ViewAverage(load_student(model)).to(torch_device(device)))

    @torch.inference_mode()
    def __call__(self, views: Pixels) -> Probabilities:
        probabilities, _ = self._network(torch.from_numpy(views).to(self.device))
        return probabilities.cpu().numpy()
