"""The one region policy, from decoded frames to regions. Clips, recordings and streams all go through it."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from av import VideoFrame

from unite_sdk.video.activity import ActivityMeter
from unite_sdk.video.areas import EVERYTHING, Box, Coverage
from unite_sdk.video.pixels import Pixels, upright_size
from unite_sdk.video.regions import MAX_REGIONS, Framing, Region, actor_size, find_regions, whole_picture

_MINOR = 0.25  # of the busiest region's movement: in a clip, less is not what the clip is about


class Lookout:
    """Follows one video's movement. With no `framing`, or a small picture, its one region is the whole picture."""

    def __init__(
        self, first: VideoFrame, pixel_aspect: Fraction, framing: Framing | None, coverage: Coverage = EVERYTHING
    ) -> None:
        self._size = upright_size(first, pixel_aspect, coverage.bounds)
        self._framing = framing if framing and framing.can_zoom(self._size) else None
        self.can_zoom = self._framing is not None
        self.changes = ActivityMeter(first, pixel_aspect, self.can_zoom, coverage)

    def regions(self, changes: np.ndarray) -> list[Region]:
        """Of some steps' `changes`, busiest first."""
        return find_regions(changes, self._size, self._framing) if self._framing else [whole_picture(changes)]


def may_need_zoom(pictures: Pixels, size: tuple[int, int], framing: Framing | None) -> bool:
    """A quick look at a clip's scaled frames, so that a tight clip costs no more."""
    return framing is not None and framing.can_zoom(size) and 0 < actor_size(pictures, size) < framing.small_below


def clip_boxes(frames: Sequence[VideoFrame], pixel_aspect: Fraction, framing: Framing | None) -> list[Box]:
    """The crops that stand for a clip, busiest first. There are none if it is best seen whole."""
    lookout = Lookout(frames[0], pixel_aspect, framing)
    changes = np.array([lookout.changes(frame) for frame in frames])
    regions = lookout.regions(changes[1:])[:MAX_REGIONS]
    if not regions or not regions[0].box:
        return []
    return [region.box for region in regions if region.box and region.weight >= _MINOR * regions[0].weight]
