"""The video classifier. Shapes are those of `vit.py`, with C classes and F features."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor, nn

from unite_sdk.models.decoders import Decoders
from unite_sdk.models.measures import Measure
from unite_sdk.models.motion import MotionHead
from unite_sdk.models.protocols import Backbone
from unite_sdk.models.trend import Trend
from unite_sdk.models.vit import Architecture, Encoder

if TYPE_CHECKING:
    from unite_sdk.models.clip import Clip, Prompts

_TREND_LOGIT_SCALE = 10.0  # so that a fitted head moves only a little at `head_lr`


class Student(nn.Module, ABC):
    """A family of weights is a subclass, in `families/`."""

    encoder_class: type[Encoder]
    logit_scale = 1.0

    def __init__(self, architecture: Architecture, classes: int) -> None:
        super().__init__()
        self.architecture = architecture
        self.trend = Trend(architecture) if architecture.trend else None
        with torch.device("meta"):  # real weights always follow, so random ones are not worth drawing
            self.encoder: Backbone = self.encoder_class(architecture)
            self.norm = nn.LayerNorm(architecture.width, self.encoder_class.norm_eps)
            self.head = nn.Linear(sum(self.trend.widths) if self.trend else self._add_pooling(), classes)
        self.motion = MotionHead(classes) if architecture.motion and not self.trend else None
        if self.trend:
            self.logit_scale = _TREND_LOGIT_SCALE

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

    @classmethod
    def prompt_directions(cls, weights: str, guide: "Clip", prompts: "Prompts") -> Tensor | None:
        """`[C, D]`: where each class's sentences point among frame embeddings, if the family knows language."""
        return None

    @abstractmethod
    def pool(self, tokens: Tensor) -> Tensor:
        """The backbone's tokens to features `[B, F]`, for a student that averages its frames."""

    def _add_pooling(self) -> int:
        """Add any layers that `pool` needs, and return F."""
        return self.architecture.width

    def start_from(self, weights: Mapping[str, Tensor]) -> "Student":
        """Adopt `weights` without copying. They must cover everything but the parts that start from zero."""
        fresh = self.motion.state_dict(prefix="motion.") if self.motion else {}
        if self.trend:
            fresh |= self.trend.state_dict(prefix="trend.")
            fresh |= {key: torch.zeros(tensor.shape) for key, tensor in self.head.state_dict(prefix="head.").items()}
        self.load_state_dict({**fresh, **weights}, assign=True)
        return self

    def forward(
        self, clips: Tensor, visible: Tensor | None = None, path_draws: Tensor | None = None, from_source: bool = False
    ) -> Tensor:
        """Logits `[B, C]`."""
        return self.classify(self.features(clips, visible, path_draws), clips, from_source)

    def probabilities(self, clips: Tensor) -> Tensor:
        return self(clips).softmax(dim=-1)

    def features(self, clips: Tensor, visible: Tensor | None = None, path_draws: Tensor | None = None) -> Tensor:
        tokens = self.encoder(clips, visible, path_draws)
        if not self.trend:
            return self.pool(tokens)
        with _full_precision(clips):  # a trend is a small difference between large numbers
            return self.trend(self.norm(tokens.float().mean(dim=2)), clips)

    def classify(self, features: Tensor, clips: Tensor | None = None, from_source: bool = False) -> Tensor:
        """Only a separate motion head needs the `clips`."""
        with _full_precision(features):  # half would round a cosine times 100 to steps of an eighth
            if trend := self.trend:
                features = trend.standardise(features, trend.source_centre if from_source else trend.centre)
            logits = self.logit_scale * self.head(features.float())
            return logits if self.motion is None else logits + self.motion(clips)


def _full_precision(tensor: Tensor) -> torch.autocast:
    return torch.autocast("cuda" if tensor.is_cuda else "cpu", enabled=False)


class ViewAverage(nn.Module):
    """What gets exported: uint8 `[batch, views, T, S, S, 3]` in; the mean of the views' probabilities, and each, out.

    `student` is any network with a `probabilities` method. A `Student` may have `measures`, which are a third output.
    """

    def __init__(self, student: nn.Module, measures: Mapping[str, Measure] | None = None) -> None:
        super().__init__()
        self.student = student
        self.measures = nn.ModuleDict(measures)

    def forward(self, views: Tensor) -> tuple[Tensor, ...]:
        each, *measured = (output.unflatten(0, views.shape[:2]) for output in self._outputs(as_clips(views)))
        return each.mean(dim=1), each, *measured

    def _outputs(self, clips: Tensor) -> list[Tensor]:
        student = cast(Student, self.student)
        if not self.measures:
            return [student.probabilities(clips)]
        features = student.features(clips)
        with _full_precision(features):
            measured = [cast(Measure, each).read(features.float(), student.trend) for each in self.measures.values()]
        return [student.classify(features, clips).softmax(dim=-1), torch.cat(measured, dim=-1)]


def as_clips(pixels: Tensor) -> Tensor:
    """uint8 `[..., T, height, width, channels]` to clips.

    The cast comes first because TensorRT accepts nothing else on uint8.
    """
    return (pixels.float() / 255).flatten(0, -5).permute(0, 1, 4, 2, 3)
