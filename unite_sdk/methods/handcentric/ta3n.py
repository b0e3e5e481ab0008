"""TA3N: relations between frames at every scale, aligned across domains and weighted by how much they differ.

Shapes: B clips, T frames, D feature channels, S shared channels; relations are [B, T - 1, 256], longest first.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unite_sdk.methods.handcentric.layers import entropy, reverse_gradient, start_small

_RELATION_WIDTH = 256
_TUPLES = 3
_DROPOUT = 0.5


def frame_tuples(frames: int, scale: int) -> list[tuple[int, ...]]:
    """Up to three tuples, evenly spaced in lexicographic order. They are found by rank: there are about 2^T in all."""
    total, tuples = math.comb(frames, scale), []
    for rank in (-(-place * total // min(_TUPLES, total)) for place in range(min(_TUPLES, total))):
        chosen: list[int] = []
        for frame in range(frames):
            if len(chosen) < scale:
                with_frame = math.comb(frames - frame - 1, scale - len(chosen) - 1)
                chosen, rank = ([*chosen, frame], rank) if rank < with_frame else (chosen, rank - with_frame)
        tuples.append(tuple(chosen))
    return tuples


class Outputs(NamedTuple):
    heads: list[Tensor]
    relation_domains: Tensor
    video_domains: Tensor
    frame_domains: Tensor


class Relation(nn.Module):
    tuples: Tensor

    def __init__(self, frames: int, scale: int, width: int) -> None:
        super().__init__()
        self.register_buffer("tuples", torch.tensor(frame_tuples(frames, scale)), persistent=False)
        self.fuse, self.discriminator = nn.Linear(scale * width, _RELATION_WIDTH), _discriminator(_RELATION_WIDTH)

    def forward(self, frames: Tensor) -> Tensor:
        chosen = frames.index_select(1, self.tuples.flatten()).unflatten(1, self.tuples.shape)
        return self.fuse(chosen.flatten(2)).relu().sum(dim=1)


class Ta3n(nn.Module):
    """Without `adapts` it is the source-only baseline, which has no domain attention."""

    def __init__(self, frames: int, features: int, width: int, heads: Sequence[int], adapts: bool) -> None:
        super().__init__()
        self.adapts, width = adapts, min(width, features)
        self.shared = nn.Linear(features, width)
        self.relations = nn.ModuleList(Relation(frames, scale, width) for scale in range(frames, 1, -1))
        self.heads = nn.ModuleList(nn.Linear(_RELATION_WIDTH, classes) for classes in heads)
        self.frame_discriminator, self.video_discriminator = _discriminator(width), _discriminator(_RELATION_WIDTH)
        start_small([self.shared, self.heads, self.frame_discriminator, self.video_discriminator], std=0.001)

    def forward(self, features: Tensor, betas: Sequence[float] = (0, 0, 0)) -> Outputs:
        """`betas` are of the relation, video and frame discriminators."""
        frames = F.dropout(self.shared(features.float()).relu(), _DROPOUT, self.training)
        each = [relation(frames) for relation in self.relations]
        pairs = zip(self.relations, each, strict=True)
        domains = torch.stack([scale.discriminator(reverse_gradient(r, betas[0])) for scale, r in pairs], dim=1)  # type: ignore[operator]
        relations = torch.stack(each, dim=1)
        if self.adapts:  # 1 + w, with w = 1 - H
            relations = (2 - entropy(domains))[..., None] * relations
        video = F.dropout(relations.sum(dim=1), _DROPOUT, self.training)
        return Outputs(
            [head(video) for head in self.heads],
            domains,
            self.video_discriminator(reverse_gradient(video, betas[1])),
            self.frame_discriminator(reverse_gradient(frames, betas[2])),
        )


class Ensemble(nn.Module):
    def __init__(self, members: Sequence[Ta3n]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    def forward(self, features: Tensor) -> Tensor:
        """The mean of the members' softmax, with the heads side by side."""
        each = [torch.cat([logits.softmax(dim=1) for logits in member(features).heads], 1) for member in self.members]
        return torch.stack(each).mean(dim=0)


def class_loss(heads: Sequence[Tensor], labels: Tensor) -> Tensor:
    """The heads' mean cross-entropy on the source clips, which come first. `labels` is `[sources, heads]`."""
    losses = [F.cross_entropy(logits[: len(labels)], truth) for logits, truth in zip(heads, labels.T, strict=True)]
    return torch.stack(losses).mean()


def domain_loss(logits: Tensor, sources: int) -> Tensor:
    """Source is 0 and target is 1, for every frame or relation of a clip alike."""
    domains = (torch.arange(len(logits), device=logits.device) >= sources).long()
    return F.cross_entropy(logits.reshape(-1, 2), domains.repeat_interleave(logits[0].numel() // 2))


def attentive_entropy(outputs: Outputs) -> Tensor:
    """Ask for confidence most where the domains already look alike."""
    return torch.stack([(1 + entropy(outputs.video_domains)) * entropy(logits) for logits in outputs.heads]).mean()


def _discriminator(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 2))
