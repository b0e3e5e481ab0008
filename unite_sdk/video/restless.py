"""Learn where movement never stops, as in a tree, a screen or a clock, so that it is not taken for an action."""

from collections import deque
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from unite_sdk.video.activity import IDLE_BELOW
from unite_sdk.video.cells import grown, patches

_LEARNING_SECONDS = 20
_LEARNING_STEPS = 8  # at least, however far apart they are
_SWING_SECONDS = 1.5
_MEMORY_SECONDS = 30, 300
_ALWAYS = 0.95  # of the steps
_MOST_SWINGS = 0.85
_OFTEN = 0.15
_MOST_OF_THE_PICTURE = 0.5  # beyond which it is the camera that moves, or the action fills the picture
_STEADY = 0.8  # of a patch's cells, those that move in most swings


class Restless:
    """A place is ignored once it has moved for 20 s on end, and for longer through a lull the longer it has moved.

    A tree moves the same cells all the time. People move now these and now those, so a busy spot is not learnt.
    """

    def __init__(self, step: float) -> None:
        self._step = step
        self._learning_steps = max(round(_LEARNING_SECONDS / step), _LEARNING_STEPS)
        self._swing = _RunningMean(max(round(_SWING_SECONDS / step), 2))
        self._by_step = _RunningMean(self._learning_steps)
        self._by_swing = _RunningMean(self._learning_steps)
        self._memory = np.zeros(())
        """For how many more seconds each cell is ignored."""

    def __call__(self, changes: np.ndarray) -> np.ndarray:
        """Learns from one step's changes, and gives those that count."""
        is_moving = grown(changes >= IDLE_BELOW, 1)
        by_step = self._by_step.add(is_moving)
        by_swing = self._by_swing.add(self._swing.add(is_moving) > 0)
        if self._by_step.is_full:
            places = self._places(by_step >= _ALWAYS, by_swing)
            renewed = np.clip(self._memory + self._step, *_MEMORY_SECONDS)
            self._memory = np.where(places, renewed, np.maximum(self._memory - self._step, 0))
        return np.where(self._memory > 0, 0, changes)

    def in_hindsight(self, steps: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """The changes that count in a recording. What its first steps teach is applied to them too."""
        first = list(islice(steps, self._learning_steps))
        if len(first) == self._learning_steps:
            for changes in first:
                self(changes)
        return map(self, chain(first, steps))

    def _places(self, always: np.ndarray, by_swing: np.ndarray) -> np.ndarray:
        places = np.zeros_like(always)
        often = by_swing >= _OFTEN
        if not always.any() or often.mean() >= _MOST_OF_THE_PICTURE:
            return places
        for patch in patches(often):
            steadiness = (by_swing[patch] >= _MOST_SWINGS).sum() / often[patch].sum()
            if always[patch].any() and steadiness >= _STEADY:
                places[patch] = often[patch]
        # What has been learnt stays so while it moves: the wind need not be even, and people may pass by.
        return grown(places | (often & (self._memory > 0) & grown(always, min(always.shape) // 14 + 1)), 1)


class _RunningMean:
    """Each cell's, over the latest steps."""

    def __init__(self, steps: int) -> None:
        self._latest: deque[np.ndarray] = deque(maxlen=steps)
        self._sums = np.zeros(())

    @property
    def is_full(self) -> bool:
        return len(self._latest) == self._latest.maxlen

    def add(self, cells: np.ndarray) -> np.ndarray:
        if self.is_full:
            self._sums = self._sums - self._latest[0]
        self._latest.append(cells)
        self._sums = self._sums + cells
        return self._sums / len(self._latest)
