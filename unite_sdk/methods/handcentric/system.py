"""The whole method as one network, which is what gets exported. Snippets are laid out as in `video/snippets.py`."""

from typing import Any, Literal

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from unite_sdk.methods.handcentric.config import DetectorSettings
from unite_sdk.methods.handcentric.detector import HandDetector, hands_region, union
from unite_sdk.methods.handcentric.ta3n import Ensemble, Ta3n
from unite_sdk.methods.handcentric.tsm import Tsm

Regions = Literal["detector", "given", "frame", "none"]


class Blueprint(BaseModel):
    """Everything needed to rebuild the system before loading its weights. Stored in the manifest."""

    backbone: str
    modalities: list[str]
    frames: int
    size: int
    regions: Regions
    detector: DetectorSettings
    heads: list[int]
    width: int
    members: int
    adapts: bool

    def ta3n(self, features: int) -> Ta3n:
        return Ta3n(self.frames, features, self.width, self.heads, self.adapts)


class Extractor(nn.Module):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.regions, backbone = blueprint.regions, blueprint.backbone
        self.streams = nn.ModuleDict({modality: Tsm(backbone, modality) for modality in blueprint.modalities})
        self.detector = (
            HandDetector(backbone, blueprint.detector, blueprint.size) if self.regions == "detector" else None
        )
        self.width = sum(stream.width for stream in self.streams.values())  # type: ignore[misc]

    def forward(self, clips: Tensor) -> Tensor:
        """Hand-centric features `[B, T, D]`, with RGB and flow joined."""
        regions = self._regions(clips.flatten(0, 1))
        return torch.cat([stream(clips, regions) for stream in self.streams.values()], dim=2)

    def _regions(self, frames: Tensor) -> Tensor | None:
        if self.regions == "none":
            return None
        if self.detector:
            return hands_region(self.detector, frames[:, :3])
        side = frames.shape[-1]
        mask = frames[:, -1] if self.regions == "given" else torch.zeros_like(frames[:, -1])
        # The mask's edges along each axis are the union of its occupied columns, or rows.
        places = torch.arange(side, device=frames.device).float().view(1, -1, 1).expand(frames.shape[0], -1, -1)
        spans = torch.cat([places, places, places + 1, places + 1], dim=2)
        across, down = (union(spans, mask.amax(dim=axis) > 0.5, side) for axis in (1, 2))
        return torch.stack([across[:, 0], down[:, 1], across[:, 2], down[:, 3]], dim=1)


class System(nn.Module):
    def __init__(self, extractor: Extractor, ensemble: Ensemble) -> None:
        super().__init__()
        self.extractor, self.ensemble = extractor, ensemble

    @classmethod
    def of(cls, architecture: dict[str, Any]) -> "System":
        blueprint = Blueprint.model_validate(architecture)
        extractor = Extractor(blueprint)
        return cls(extractor, Ensemble([blueprint.ta3n(extractor.width) for _ in range(blueprint.members)]))

    def probabilities(self, clips: Tensor) -> Tensor:
        return self.ensemble(self.extractor(clips))
