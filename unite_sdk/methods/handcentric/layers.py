"""Pieces that the three networks share."""

from collections.abc import Iterable
from typing import Any

import timm
import torch
from timm.models.resnet import ResNet
from torch import Tensor, nn

from unite_sdk.errors import UsageError
from unite_sdk.models.hub import fetching


def reverse_gradient(values: Tensor, strength: float = 1) -> Tensor:
    """GRL: the identity going forward; going back, the gradient times `-strength`."""
    return values.detach() - strength * (values - values.detach()) if values.requires_grad else values


def entropy(logits: Tensor) -> Tensor:
    """H, in nats."""
    logs = logits.float().log_softmax(dim=-1)
    return -(logs.exp() * logs).sum(dim=-1)


def start_small(modules: Iterable[nn.Module], std: float) -> None:
    for layer in (layer for module in modules for layer in module.modules()):
        if isinstance(layer, nn.Linear | nn.Conv2d):
            nn.init.normal_(layer.weight, std=std)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


def resnet(name: str, pretrained: bool) -> Any:
    if not timm.is_model(name):
        raise UsageError(f"timm has no model {name!r}. Name a ResNet, such as resnet50.a1_in1k.")
    with fetching(name, "With no network, put the model in the Hugging Face cache and set HF_HUB_OFFLINE=1."):
        network = timm.create_model(name, pretrained=pretrained, num_classes=0)
    if not isinstance(network, ResNet):
        raise UsageError(f"{name} is not a plain ResNet. Name one, such as resnet50.a1_in1k.")
    return network


def freeze_norms(module: nn.Module, skip: int = 0) -> None:
    for norm in [layer for layer in module.modules() if isinstance(layer, nn.BatchNorm2d)][skip:]:
        norm.eval().requires_grad_(False)


class Normalise(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, is_flow: bool = False) -> None:
        super().__init__()
        statistics = ((0.5,), (0.226,)) if is_flow else ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        for name, values in zip(("mean", "std"), statistics, strict=True):
            self.register_buffer(name, torch.tensor(values).view(-1, 1, 1), persistent=False)

    def forward(self, pictures: Tensor) -> Tensor:
        return (pictures - self.mean) / self.std
