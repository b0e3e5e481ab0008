"""TSM: a ResNet whose blocks swap some channels with the neighbouring frames.

Shapes: B clips, T frames, S pixels a side, D channels. Clips are [B, T, channels, S, S], from 0 to 1.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unite_sdk.methods.handcentric.layers import Normalise, resnet
from unite_sdk.video.snippets import FIELDS, FLOW, RGB

_STRIDE = 32
_DEEP_STAGE = 23


def shift(maps: Tensor, frames: int) -> Tensor:
    """On `[B * T, D, h, w]`: an eighth of the channels come from the next frame, and an eighth from the last."""
    eighth, clips = maps.shape[1] // 8, maps.unflatten(0, (-1, frames))
    from_next = F.pad(clips[:, 1:, :eighth], (0, 0, 0, 0, 0, 0, 0, 1))
    from_last = F.pad(clips[:, :-1, eighth : 2 * eighth], (0, 0, 0, 0, 0, 0, 1, 0))
    return torch.cat([from_next, from_last, clips[:, :, 2 * eighth :]], dim=2).flatten(0, 1)


class Tsm(nn.Module):
    def __init__(self, backbone: str, modality: str, pretrained: bool = False) -> None:
        super().__init__()
        self.is_flow, self.frames = modality == "flow", 1
        self.normalise, self.resnet = Normalise(self.is_flow), resnet(backbone, pretrained)
        self.width: int = self.resnet.num_features
        if self.is_flow:  # the mean over colours, repeated and not rescaled
            self.first.weight.data = self.first.weight.data.mean(dim=1, keepdim=True).repeat(1, 2 * FIELDS, 1, 1)
        stages = [getattr(self.resnet, f"layer{number}") for number in range(1, 5)]
        for stage in stages:
            for block in stage[:: 2 if len(stages[2]) >= _DEEP_STAGE else 1]:
                block.conv1.register_forward_pre_hook(self._shift)

    @property
    def first(self) -> nn.Conv2d:
        return next(layer for layer in self.resnet.modules() if isinstance(layer, nn.Conv2d))

    def forward(self, clips: Tensor, regions: Tensor | None = None) -> Tensor:
        """`[B, T, D]`: the context, plus the same of each frame's region `[B * T, 4]` in pixels, if given."""
        self.frames = clips.shape[1]  # the shift has no weights, so any length will do
        maps = self.resnet.forward_features(self.normalise(clips[:, :, FLOW if self.is_flow else RGB].flatten(0, 1)))
        features = maps.mean(dim=(2, 3))
        if regions is not None:
            features = features + pool_regions(maps, regions[:, None], 7, _STRIDE).mean(dim=(2, 3))
        return features.unflatten(0, (-1, self.frames))

    def _shift(self, _: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        return shift(inputs[0], self.frames)


def pool_regions(maps: Tensor, boxes: Tensor, size: int, stride: int) -> Tensor:
    """RoIAlign, aligned and with two samples an axis, of each map's boxes `[maps, K, 4]`: `[maps * K, D, size, size]`.

    Written as grid sampling, because TensorRT has ONNX's RoiAlign only as a plug-in.
    """
    places = (torch.arange(2 * size, device=maps.device) + 0.5) / (2 * size)
    left, top, right, bottom = boxes.float()[..., None].unbind(2)
    x = (left + places * (right - left)) / (stride * maps.shape[3])
    y = (top + places * (bottom - top)) / (stride * maps.shape[2])
    grid = torch.stack(torch.broadcast_tensors(x[:, :, None], y[..., None]), dim=-1).flatten(1, 2)
    samples = F.grid_sample(maps.float(), 2 * grid - 1, padding_mode="border", align_corners=False)
    return F.avg_pool2d(samples, 2).unflatten(2, (-1, size)).transpose(1, 2).flatten(0, 1)
