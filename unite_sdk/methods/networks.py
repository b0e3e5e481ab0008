"""Rebuild a stored model's network, by the method that its manifest names."""

from torch import nn

from unite_sdk.models.backend import TorchBackend, run_network
from unite_sdk.models.families import FAMILIES
from unite_sdk.models.measures import split_measures
from unite_sdk.models.student import ViewAverage
from unite_sdk.models.vit import Architecture
from unite_sdk.runtime.manifest import WEIGHTS, ModelFolder
from unite_sdk.training.device import torch_device
from unite_sdk.training.storage import load_tensors


def load_network(model: ModelFolder) -> nn.Module:
    """What gets exported."""
    manifest = model.manifest
    network: nn.Module
    if manifest.kind == "handcentric":
        from unite_sdk.methods.handcentric.system import System  # with timm, which is slow to import

        network = System.of(manifest.architecture)
    else:
        architecture = Architecture.model_validate(manifest.architecture)
        network = FAMILIES[architecture.form](architecture, len(manifest.classes))
    weights, measures = split_measures(load_tensors(model.verified(WEIGHTS)), manifest.measures)
    network.load_state_dict(weights, assign=True)
    return ViewAverage(network, measures).eval()


def open_model(model: ModelFolder, device: str, precision: str) -> TorchBackend:
    return run_network(load_network(model).to(torch_device(device)), model.manifest, precision)
