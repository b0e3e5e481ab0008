"""All that is done with a stream's sampled frames, in the process that decodes them."""

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from av import VideoFrame

from unite_sdk.video.activity import ActivityMeter
from unite_sdk.video.areas import Coverage
from unite_sdk.video.pixels import Pixels, Resizer


@dataclass(frozen=True)
class Plan:
    """How a model wants a stream sampled."""

    step: float
    """Seconds from one sample to the next."""
    frames: int
    """The steps in a window."""
    short_side: int


class Sight(NamedTuple):
    """What one sampled frame showed."""

    pixels: Pixels
    change: float


class Observer:
    """Call it with each of one connection's sampled frames, in order."""

    def __init__(self, plan: Plan, coverage: Coverage, pixel_aspect: Fraction) -> None:
        self._resize = Resizer(plan.short_side, pixel_aspect)
        self._meter = ActivityMeter(pixel_aspect)

    def __call__(self, frame: VideoFrame) -> Sight:
        return Sight(self._resize(frame), self._meter(frame))
