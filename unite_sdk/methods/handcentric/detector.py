"""The hand detector: torchvision's Faster R-CNN on one ResNet map, with MEAA's attention and context.

Detection keeps a fixed number of boxes at every step, so that it exports inside one static graph.

Shapes: pictures [N, 3, height, width] from 0 to 1; boxes [N, K, 4] as left, top, right, bottom; scores [N, K].
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.roi_heads import RoIHeads, fastrcnn_loss
from torchvision.models.detection.rpn import RegionProposalNetwork, RPNHead

from unite_sdk.methods.handcentric.config import DetectorSettings
from unite_sdk.methods.handcentric.layers import Normalise, resnet
from unite_sdk.methods.handcentric.meaa import Luaa, Muca
from unite_sdk.methods.handcentric.tsm import pool_regions

_STRIDE = 16
_CANDIDATES_PER_REGION = 8
_PROPOSAL_OVERLAP, _FINAL_OVERLAP = 0.7, 0.3
_HAND_SCORE = 0.5


class Scene(NamedTuple):
    pictures: Tensor
    """As the network saw them: `scale` times the size."""
    levels: list[Tensor]
    context: Tensor | None
    pulled: list[Tensor]


class HandDetector(nn.Module):
    def __init__(self, backbone: str, settings: DetectorSettings, short_side: int, pretrained: bool = False) -> None:
        super().__init__()
        self.settings, self.scale = settings, settings.size / short_side
        self.normalise, self.resnet = Normalise(), resnet(backbone, pretrained)
        self.channels = [level["num_chs"] for level in self.resnet.feature_info[1:4]]
        self.luaa = Luaa(self.channels[0], settings.context) if settings.has_meaa else None
        self.muca = Muca(self.channels, settings.context) if settings.has_meaa else None
        self.region_width = self.resnet.num_features + 3 * settings.context * settings.has_meaa

        anchors = AnchorGenerator((tuple(side * settings.size / 600 for side in (128, 256, 512)),), ((0.5, 1, 2),))
        before, after = {"training": 2000}, {"training": 4 * settings.regions}
        head = RPNHead(self.channels[2], anchors.num_anchors_per_location()[0])
        self.rpn = RegionProposalNetwork(anchors, head, 0.7, 0.3, 256, 0.5, before, after, _PROPOSAL_OVERLAP)
        self.predictor = FastRCNNPredictor(self.region_width, 2)
        # Only its matching, sampling and box coding are used: MUCA has no place in its forward pass.
        self.sampler = RoIHeads(None, None, None, 0.5, 0.5, settings.regions, 0.25, None, 0, _FINAL_OVERLAP, 100)

    def forward(self, pictures: Tensor, zoom: float = 1) -> tuple[Tensor, Tensor]:
        """Boxes and their scores. A box that a better one overlaps scores 0."""
        scene = self.look(pictures, zoom)
        proposals = self.propose(scene)
        logits, offsets = self.predictor(self.describe(scene, proposals))
        boxes = _clipped(self.sampler.box_coder.decode_single(offsets[:, 4:].float(), proposals.flatten(0, 1)), scene)
        boxes, scores = boxes.view_as(proposals), logits.float().softmax(dim=1)[:, 1].view(proposals.shape[:2])
        boxes, scores = suppressed(boxes, scores)
        return boxes / (zoom * self.scale), scores

    def look(self, pictures: Tensor, zoom: float = 1) -> Scene:
        size, net = [round(zoom * self.scale * side) for side in pictures.shape[2:]], self.resnet
        pictures = self.normalise(F.interpolate(pictures, size, mode="bilinear"))
        first, pulled = net.layer1(net.maxpool(net.act1(net.bn1(net.conv1(pictures))))), []
        if self.luaa:
            first, domains = self.luaa(first)
            pulled.append(domains)
        levels = [first, second := net.layer2(first), net.layer3(second)]
        context, outputs = self.muca(levels) if self.muca else (None, [])
        return Scene(pictures, levels, context, pulled + outputs)

    @torch.no_grad()
    def propose(self, scene: Scene) -> Tensor:
        maps = scene.levels[2]
        (scores,), (offsets,) = self.rpn.head([maps])
        anchors = self.rpn.anchor_generator.grid_anchors([maps.shape[2:]], [[_STRIDE, _STRIDE]])[0].to(maps.device)
        offsets = offsets.permute(0, 2, 3, 1).reshape(maps.shape[0], -1, 4).float()
        boxes = self.rpn.box_coder.decode_single(offsets.flatten(0, 1), anchors.expand_as(offsets).flatten(0, 1))
        scores = scores.permute(0, 2, 3, 1).flatten(1).float()
        boxes, scores = _best(
            _clipped(boxes, scene).view_as(offsets), scores, _CANDIDATES_PER_REGION * self.settings.regions
        )
        return _best(boxes, scores - 100 * (1 - _stands_alone(boxes, _PROPOSAL_OVERLAP)), self.settings.regions)[0]

    def describe(self, scene: Scene, boxes: Tensor) -> Tensor:
        """`[N * K, region_width]`: each region after its own picture's context."""
        regions = self.resnet.layer4(pool_regions(scene.levels[2], boxes, self.settings.pool, _STRIDE)).mean(dim=(2, 3))
        if scene.context is None:
            return regions
        return torch.cat([scene.context[:, None].expand(-1, boxes.shape[1], -1).flatten(0, 1), regions], dim=1)

    def detection_loss(self, scene: Scene, boxes: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Faster R-CNN's four losses for pictures with these boxes, `[K, 4]` each, and the regions that it sampled."""
        truth = [{"boxes": self.scale * own, "labels": own.new_ones(len(own), dtype=torch.long)} for own in boxes]
        pictures = ImageList(scene.pictures, [scene.pictures.shape[2:]] * len(boxes))
        exactly = torch.autocast(scene.pictures.device.type, enabled=False)  # in bf16 a box is out by whole pixels
        with exactly:
            proposals, losses = self.rpn(pictures, {"0": scene.levels[2].float()}, truth)
        sampled, _, labels, targets = self.sampler.select_training_samples(proposals, truth)
        is_sampled = pad_sequence(labels, batch_first=True, padding_value=-1).flatten() >= 0
        regions = self.describe(scene, pad_sequence(sampled, batch_first=True))[is_sampled]
        with exactly:
            on_regions = fastrcnn_loss(*self.predictor(regions.float()), labels, targets)
        return torch.stack([*losses.values(), *on_regions]).sum(), regions


def union(boxes: Tensor, is_hand: Tensor, side: int) -> Tensor:
    """`[N, 4]`: the smallest rectangle around each picture's hands, or with none the whole picture."""
    absent = 1 - is_hand.float()[..., None]
    corners = torch.cat([(boxes[..., :2] + side * absent).amin(dim=1), (boxes[..., 2:] - side * absent).amax(dim=1)], 1)
    whole = F.pad(torch.full_like(corners[:, :2], side), (2, 0))
    return torch.where(absent.amin(dim=1) > 0, whole, corners)


def hands_region(detector: HandDetector, pictures: Tensor) -> Tensor:
    boxes, scores = detector(pictures)
    return union(boxes, scores >= _HAND_SCORE, pictures.shape[-1])


def suppressed(boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """Best first, with a score of 0 for each box that a better one overlaps."""
    boxes, scores = _best(boxes, scores, scores.shape[1])
    return boxes, scores * _stands_alone(boxes, _FINAL_OVERLAP)


def _best(boxes: Tensor, scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    scores, order = scores.topk(min(count, scores.shape[1]), dim=1)
    return boxes.gather(1, order[..., None].expand(-1, -1, 4)), scores


def _stands_alone(boxes: Tensor, overlap: float) -> Tensor:
    """1 for each box that no earlier one overlaps: non-maximum suppression without its loop."""
    first, second = boxes[:, :, None], boxes[:, None]
    starts, ends = torch.maximum(first[..., :2], second[..., :2]), torch.minimum(first[..., 2:], second[..., 2:])
    sides = (ends - starts).clamp(min=0)
    shared, areas = sides[..., 0] * sides[..., 1], (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])
    return ((shared / (areas[:, :, None] + areas[:, None] - shared + 1e-6)).triu(1).amax(dim=1) <= overlap).float()


def _clipped(boxes: Tensor, scene: Scene) -> Tensor:
    height, width = scene.pictures.shape[2:]
    return torch.stack([boxes[:, 0::2].clamp(0, width), boxes[:, 1::2].clamp(0, height)], dim=2).flatten(1)
