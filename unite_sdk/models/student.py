"""The video classifier. Shapes are those of `vit.py`, with C classes and E feature channels."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from unite_sdk.models.decoders import Decoders
from unite_sdk.models.motion import MotionHead
from unite_sdk.models.protocols import Backbone
from unite_sdk.models.vit import Architecture, Encoder

if TYPE_CHECKING:
    from unite_sdk.models.clip import Clip, Prompts


class Student(nn.Module, ABC):
    """A family of weights is a subclass, in `families/`."""

    encoder_class: type[Encoder]
    logit_scale = 1.0

    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__()
        self.architecture = architecture
        with torch.device("meta"):  # real weights always follow, so random ones are not worth drawing
            self.encoder: Backbone = self.encoder_class(architecture)
            self.norm = nn.LayerNorm(architecture.width, self.encoder_class.norm_eps)
            self.head = nn.Linear(self._add_pooling(), classes)
        self.motion = MotionHead(classes) if architecture.motion else None

    @classmethod
    def architecture_of(cls, weights: str, guide: Architecture) -> Architecture:
        """Without loading them. By default, the dimensions of the CLIP that guides stage 1."""
        return guide

    @classmethod
    @abstractmethod
    def pretrained(
        cls, weights: str, architecture: Architecture, guide: "Clip", prompts: "Prompts", layers: int
    ) -> tuple["Student", Decoders | None]:
        """With a head for the `prompts`, and maps from its last `layers` to the guide's embeddings if it has any."""

    @abstractmethod
    def pool(self, tokens: Tensor) -> Tensor:
        """The backbone's tokens to features `[B, E]`."""

    def _add_pooling(self) -> int:
        """Add any layers that `pool` needs, and return E."""
        return self.architecture.width

    def start_from(self, weights: Mapping[str, Tensor]) -> "Student":
        """Adopt `weights` without copying. They must cover everything but a motion head, which starts fresh."""
        fresh = self.motion.state_dict(prefix="motion.") if self.motion else {}
        self.load_state_dict({**fresh, **weights}, assign=True)
        return self

    def forward(self, clips: Tensor, visible: Tensor | None = None, path_draws: Tensor | None = None) -> Tensor:
        """Logits `[B, C]`."""
        return self.classify(self.features(clips, visible, path_draws), clips)

    def probabilities(self, clips: Tensor) -> Tensor:
        return self(clips).softmax(dim=-1)

    def features(self, clips: Tensor, visible: Tensor | None = None, path_draws: Tensor | None = None) -> Tensor:
        return self.pool(self.encoder(clips, visible, path_draws))

    def classify(self, features: Tensor, clips: Tensor) -> Tensor:
        # Half precision would round a cosine times 100 to steps of an eighth.
        with torch.autocast("cuda" if clips.is_cuda else "cpu", enabled=False):
            logits = self.logit_scale * self.head(features.float())
            return logits if self.motion is None else logits + self.motion(clips)


class ViewAverage(nn.Module):
    """What gets exported: uint8 `[batch, views, T, S, S, 3]` in; the mean of the views' probabilities, and each, out.

    `student` is any network with a `probabilities` method.
    """

    def __init__(self, student: nn.Module) -> None:
        super().__init__()
        self.student = student

    def forward(self, views: Tensor) -> tuple[Tensor, Tensor]:
        each = self.student.probabilities(as_clips(views)).unflatten(0, views.shape[:2])  # type: ignore[operator]
        return each.mean(dim=1), each


def as_clips(pixels: Tensor) -> Tensor:
    """uint8 `[..., T, height, width, channels]` to clips.

    The cast comes first because TensorRT accepts nothing else on uint8.
    """
    return (pixels.float() / 255).flatten(0, -5).permute(0, 1, 4, 2, 3)
