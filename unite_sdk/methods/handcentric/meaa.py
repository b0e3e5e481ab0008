"""MEAA's additions to a detector: LUAA, MUCA, and the discriminators that only training needs.

Shapes: N pictures; three levels of maps [N, channels, h, w], at strides 4, 8 and 16; w is the context's width.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unite_sdk.methods.handcentric.layers import entropy, reverse_gradient, start_small


def uncertainty(probabilities: Tensor) -> Tensor:
    """One term of the entropy, in bits: 0 at both ends, and 0.53 at 1/e."""
    return -probabilities * (probabilities + 1e-30).log2()


def focal_loss(logits: Tensor, domain: int) -> Tensor:
    log_right = logits.float().log_softmax(dim=-1)[..., domain]
    return -((1 - log_right.exp()) ** 5 * log_right).mean()


class Luaa(nn.Module):
    """Local Uncertainty Attentional Alignment: keep what does not give its domain away."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.discriminator = _convolutions([channels, 2 * width, width, 1], kernel=1)[:-1]

    def forward(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """The attended maps, and each place's probability of being from the target."""
        domains = self.discriminator(reverse_gradient(maps)).float().sigmoid()
        return uncertainty(domains) * maps, domains


class Muca(nn.Module):
    """Multi-level Uncertainty-aware Context Alignment: a vector per level, joined to every region of its picture."""

    def __init__(self, channels: Sequence[int], width: int) -> None:
        super().__init__()
        firsts = zip(channels, (2, 2, 4), strict=True)
        self.branches = nn.ModuleList(_convolutions([given, times * width, width, width], 3) for given, times in firsts)
        self.classifiers = nn.ModuleList(nn.Linear(width, 2) for _ in range(2))

    def forward(self, levels: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """The context `[N, 3 w]`, and what the context losses pull towards the domain's label."""
        first, *others = (
            branch(maps.detach()).mean(dim=(2, 3)) for branch, maps in zip(self.branches, levels, strict=True)
        )
        shares = first.float().softmax(dim=1)
        domains = [classifier(vector) for classifier, vector in zip(self.classifiers, others, strict=True)]
        weighted = [(1 + entropy(logits))[:, None] * vector for logits, vector in zip(domains, others, strict=True)]
        return torch.cat([*weighted[::-1], first * uncertainty(shares)], dim=1), [shares, *domains]


class Discriminators(nn.Module):
    def __init__(self, channels: Sequence[int], region_width: int, width: int) -> None:
        super().__init__()
        self.mixing = _normed(nn.Conv2d(channels[2], channels[2], 1, bias=False))
        self.middle = _picture_discriminator([channels[1], 2 * width, width, width])
        self.last = _picture_discriminator([channels[2], 4 * width, width, width])
        self.instance = nn.Sequential(
            nn.Linear(region_width, 4 * width), nn.ReLU(), nn.Linear(4 * width, width), nn.ReLU(), nn.Linear(width, 2)
        )

    def forward(
        self, levels: Sequence[Tensor], pulled: Sequence[Tensor], regions: Tensor, domain: int
    ) -> dict[str, Tensor]:
        """The losses on pictures of one domain. `pulled` is LUAA's map and MUCA's three outputs."""
        luaa, *muca = ((values.float() - domain).square().mean() for values in pulled)
        middle = self.middle(reverse_gradient(levels[1])).float()
        last = self.last(self.mixing(self.mixing(reverse_gradient(levels[2]))))
        return {
            "luaa": 0.5 * luaa,
            "muca": 0.5 * torch.stack(muca).sum(),
            "middle": -0.075 * F.log_softmax(middle, dim=1)[:, domain].mean(),
            "last": 0.5 * focal_loss(last, domain),
            "instance": 0.5 * focal_loss(self.instance(reverse_gradient(regions)), domain),
        }


def _convolutions(widths: Sequence[int], kernel: int) -> nn.Sequential:
    layers = [nn.Conv2d(given, made, kernel, padding=kernel // 2, bias=False) for given, made in pairwise(widths)]
    start_small(layers, std=0.01)
    return nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU())))


def _normed(convolution: nn.Conv2d) -> nn.Sequential:
    return nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU())


def _picture_discriminator(widths: Sequence[int]) -> nn.Sequential:
    steps = [
        _normed(nn.Conv2d(given, made, 3, 2, 1, bias=False)).append(nn.Dropout()) for given, made in pairwise(widths)
    ]
    return nn.Sequential(*steps, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], 2))
