"""What marks the hands in the target's frames for self-training. Shapes are as in `detector.py`."""

import torch
from torch import Tensor, nn

from unite_sdk.methods.handcentric.detector import HandDetector, suppressed

_ZOOMS = 0.5**0.5, 1, 2**0.5, 2
_SURE_SCORE = 0.6
_LARGEST_HAND = 0.5
"""That a zoomed look is trusted with, as a share of the short side."""


class Teacher(nn.Module):
    """A running mean of the detector, which looks as closely as suits the target.

    Another camera shows hands at another size. Where they are as large as in the source, the teacher finds hands that
    the detector misses, and so has something to teach.
    """

    zoom: Tensor

    def __init__(self, mean: HandDetector) -> None:
        super().__init__()
        self.mean = mean.eval().requires_grad_(False)
        self.register_buffer("zoom", torch.ones(()))

    @torch.no_grad()
    def follow(self, detector: HandDetector, share: float) -> None:
        for mean, latest in zip(self.mean.parameters(), detector.parameters(), strict=True):
            mean.lerp_(latest, share)

    def focus(self, pictures: Tensor) -> None:
        """Take the zoom at which the pictures' best boxes score highest."""

        def confidence(zoom: float) -> float:
            return sum(self.mean(picture[None], zoom)[1].max().item() for picture in pictures)

        self.zoom.fill_(max(_ZOOMS, key=confidence))

    def forward(self, pictures: Tensor) -> Tensor:
        """The boxes, of which all but the hands are empty."""
        zoom = self.zoom.item()
        views = [self.mean(pictures, zoom)]
        if zoom != 1:
            views.append(self._missed_at(zoom, pictures))
        boxes, scores = suppressed(*(torch.cat(each, dim=1) for each in zip(*views, strict=True)))
        return boxes * (scores >= _SURE_SCORE)[..., None]

    def _missed_at(self, zoom: float, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """A look at the pictures' own size, since a hand that the zoom misses would be taught as none."""
        boxes, scores = self.mean(pictures)
        if zoom < 1:
            return boxes, scores
        # The close look's boxes are the better ones, for all but the largest hands.
        sides = (boxes[..., 2:] - boxes[..., :2]).prod(dim=-1).sqrt()
        return boxes, scores * (zoom * sides > _LARGEST_HAND * min(pictures.shape[2:]))
