"""The video classifier.

Shapes are those of `encoder.py`, with C classes and E feature channels.
"""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unite_sdk.models.encoder import Architecture, Encoder, Form
from unite_sdk.models.motion import MotionHead

CLIP_LOGIT_SCALE = 100.0


class Student(nn.Module):
    def __init__(self, shape: Architecture, classes: int, statistics: Form | None = None) -> None:
        super().__init__()
        self.shape = shape
        is_clip = shape.form == "clip"
        with torch.device("meta"):  # real weights always follow, so random ones are not worth drawing
            self.encoder = Encoder(shape, statistics)
            self.norm = shape.layer_norm()
            self.proj = nn.Linear(shape.width, shape.embed_width, bias=False) if is_clip else nn.Identity()
            self.head = nn.Linear(shape.embed_width if is_clip else shape.width, classes)
        self.motion = MotionHead(classes) if shape.motion else None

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
        """`[B, E]`."""
        tokens = self.encoder(clips, visible, path_draws)
        if self.shape.form == "umt":
            return self.norm(tokens.mean(dim=(1, 2)))
        return F.normalize(self.proj(self.norm(tokens).mean(dim=(1, 2))).float(), dim=-1)

    def classify(self, features: Tensor, clips: Tensor) -> Tensor:
        # Half precision would round a cosine times 100 to steps of an eighth.
        with torch.autocast("cuda" if clips.is_cuda else "cpu", enabled=False):
            logits = self.head(features.float())
            if self.shape.form == "clip":
                logits = CLIP_LOGIT_SCALE * logits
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
