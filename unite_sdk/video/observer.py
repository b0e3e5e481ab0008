"""All that is done with a stream's sampled frames, in the process that decodes them."""

from collections import deque
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from av import VideoFrame

from unite_sdk.video.activity import IDLE_BELOW, sustained
from unite_sdk.video.areas import WHOLE, Box, Coverage
from unite_sdk.video.lookout import Lookout
from unite_sdk.video.pixels import Pixels, Resizer
from unite_sdk.video.regions import MAX_REGIONS, Framing, Region, whole_picture
from unite_sdk.video.restless import Restless


@dataclass(frozen=True)
class Plan:
    """How a model wants a stream sampled."""

    step: float
    """Seconds from one sample to the next."""
    frames: int
    """The steps in a window."""
    short_side: int
    idle_below: float = 0
    framing: Framing | None = None


class Look(NamedTuple):
    """One region, through one window."""

    extent: Box
    box: Box | None
    levels: np.ndarray
    clip: Pixels | None
    """The box's frames. The whole picture's are in the window's sights."""


class Sight(NamedTuple):
    """What one sampled frame showed."""

    pixels: Pixels
    looks: list[Look] | None
    """Through the window that ends here. None where no window can end."""


class Observer:
    """Call it with each of one connection's sampled frames, in order.

    It keeps a window of frames as they were decoded, since a crop is known only once its actor has moved.
    """

    def __init__(self, plan: Plan, coverage: Coverage, pixel_aspect: Fraction) -> None:
        self._plan = plan
        self._coverage = coverage
        self._aspect = pixel_aspect
        self._resize = Resizer(plan.short_side, pixel_aspect, box=coverage.bounds)
        self._restless = Restless(plan.step) if plan.framing else None
        self._lookout: Lookout | None = None
        self._frames: deque[VideoFrame] = deque(maxlen=plan.frames + 1)
        self._changes: deque[np.ndarray] = deque(maxlen=plan.frames)
        self._steps = 0

    def __call__(self, frame: VideoFrame) -> Sight:
        is_first = self._lookout is None
        lookout = self._lookout = self._lookout or Lookout(frame, self._aspect, self._plan.framing, self._coverage)
        pixels = self._resize(frame)
        changes = lookout.changes(frame, pixels)
        if lookout.can_zoom:
            self._frames.append(frame)
        looks = None
        if not is_first:
            self._changes.append(self._restless(changes) if self._restless else changes)
            self._steps += 1
            # Crops are made four times a window: often enough for a video's end, however few frames it has.
            if not lookout.can_zoom or (self._steps - self._plan.frames) % max(self._plan.frames // 4, 1) == 0:
                looks = [self._look(region) for region in self._regions(lookout)]
        return Sight(self._coverage.blanked(pixels), looks)

    def _regions(self, lookout: Lookout) -> list[Region]:
        changes = np.array(self._changes)
        regions = lookout.regions(changes)
        if lookout.can_zoom:
            regions = [region for region in regions if is_active(region.levels, self._plan.idle_below or IDLE_BELOW)]
        if not regions and not self._plan.idle_below:  # stillness may be an action
            return [whole_picture(changes)]
        return regions[:MAX_REGIONS]

    def _look(self, region: Region) -> Look:
        bounds = self._coverage.bounds or WHOLE
        extent = region.extent.out_of(bounds)
        if not region.box:
            return Look(extent, None, region.levels, None)
        box = region.box.out_of(bounds)
        resize = Resizer(self._plan.short_side, self._aspect, box=box)
        clip = np.stack([resize(self._frames[place]) for place in clip_places(region.levels, self._plan.frames)])
        return Look(extent, box, region.levels, self._coverage.blanked(clip, box))


def is_active(levels: np.ndarray, idle_below: float) -> bool:
    return bool(sustained(levels) >= idle_below)


def clip_places(levels: np.ndarray, frames: int) -> list[int]:
    """Which of a window's samples the model gets. One is spare: that at the quieter end."""
    first = int(levels[-1] > levels[0])
    return [min(first + place, len(levels)) for place in range(frames)]
