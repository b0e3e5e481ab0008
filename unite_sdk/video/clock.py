"""Turn a file's timestamps into times that can be sampled.

Recorders leave stamps out, give a burst of frames one stamp, restart their clock, and jump by hours or decades.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Seconds = NDArray[np.float64]

JUMP_SECONDS = 5  # a longer wait for the next frame is time that was not recorded
_BURST_SECONDS = 0.0025
_UNEVEN = 4  # times shorter or longer than the usual gap between frames


@dataclass(frozen=True)
class Jumps:
    """Where a file's clock skips ahead. Playing time leaves the skips out, so that work follows the frames."""

    at: Seconds
    """In playing time."""
    skipped: Seconds

    def on_clock(self, moments: Seconds | float) -> np.ndarray:
        """From playing time to the time that a player shows. The very moment of a jump is after it."""
        return moments + np.append(0, self.skipped.cumsum())[np.searchsorted(self.at, moments, "right")]


NO_JUMPS = Jumps(np.zeros(0), np.zeros(0))


def playing_times(stamps: Seconds, nominal_gap: float) -> tuple[Seconds, Jumps]:
    """Each frame's rising time from the first. An absent stamp is NaN."""
    anchors = _anchors(stamps)
    counts = np.diff(anchors)
    spans = np.diff(stamps[anchors])
    each = spans / counts
    is_sound = (each > 0) & (each <= JUMP_SECONDS)
    if len(anchors) == len(stamps) and is_sound.all():
        return stamps - stamps[0], NO_JUMPS

    usual = float(np.median(each[is_sound])) if is_sound.any() else nominal_gap
    is_jump = spans - (counts - 1) * usual > JUMP_SECONDS
    is_sound &= ~is_jump
    if (spans < 0).any():  # a clock that goes back cannot be trusted when it leaps forward either
        is_sound &= each <= _UNEVEN * usual
        is_jump[:] = False
    gaps = np.full(len(stamps), usual)
    if len(anchors):
        gaps[anchors[0] + 1 : anchors[-1] + 1] = np.repeat(np.where(is_sound, each, usual), counts)
    gaps[0] = 0
    times = gaps.cumsum()
    return times, Jumps(times[anchors[1:][is_jump]], (spans - counts * usual)[is_jump])


def _anchors(stamps: Seconds) -> NDArray[np.intp]:
    """The frames whose stamps tell their time. Of frames that arrived in a burst, only the first does."""
    stamped = np.flatnonzero(~np.isnan(stamps))
    gaps = np.abs(np.diff(stamps[stamped]))
    if not len(gaps):
        return stamped
    burst = min(_BURST_SECONDS, np.minimum(gaps, JUMP_SECONDS).mean() / _UNEVEN)
    return stamped[np.append(True, gaps > burst)]
