"""Learn where movement never stops, as in a tree, a screen or a clock, so that it is not taken for an action."""

from collections import deque
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from unite_sdk.video.activity import IDLE_BELOW
from unite_sdk.video.cells import grown, length, patches

_LEARNING_SECONDS = 20
_LEARNING_STEPS = 8  # at least, however far apart they are
_SWING_SECONDS = 1.5
_LONGEST_MEMORY_SECONDS = 300
_ALWAYS = 0.85  # of the steps
_OFTEN = 0.15
_MOST_OF_THE_PICTURE = 0.4  # beyond which it is the camera that moves, or the action fills the picture
_STEADY = 0.8  # of a patch's cells, those that move in every swing
_STEADY_IF_TALL = 0.6  # and those that move in every step


class Restless:
    """A place is ignored once it has moved for 20 s on end, and through a lull as long as it has been ignored.

    A tree moves the same cells all the time. People move now these and now those, so a busy spot is not learnt.
    More is asked of a patch that is as `tall` as the actors of a tight picture, in shares of its short side.
    """

    def __init__(self, step: float, tall: float) -> None:
        self._step = step
        self._tall = tall
        self._learning_steps = max(round(_LEARNING_SECONDS / step), _LEARNING_STEPS)
        self._swing = _Shares(max(round(_SWING_SECONDS / step), 2))
        self._by_step = _Shares(self._learning_steps)
        self._by_swing = _Shares(self._learning_steps)
        self._memory = np.zeros(())
        """For how many more seconds each cell is ignored."""

    def __call__(self, changes: np.ndarray) -> np.ndarray:
        """Learns from one step's changes, and gives those that count."""
        is_moving = grown(changes >= IDLE_BELOW, 1)
        by_step = self._by_step.add(is_moving)
        by_swing = self._by_swing.add(self._swing.add(is_moving) > 0)
        if self._by_step.is_full:
            gained = np.where(self._places(by_step >= _ALWAYS, by_swing), self._step, -self._step)
            self._memory = np.clip(self._memory + gained, 0, _LONGEST_MEMORY_SECONDS)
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
        if not 0 < always.mean() < _MOST_OF_THE_PICTURE:
            return places
        often = by_swing >= _OFTEN
        for patch in patches(often):
            cells = often[patch].sum()
            is_steady = (by_swing[patch] >= _ALWAYS).sum() >= _STEADY * cells and always[patch].any()
            if length(patch[0]) >= self._tall * min(always.shape):
                is_steady = is_steady and always[patch].sum() >= _STEADY_IF_TALL * cells
            if is_steady:
                places[patch] = often[patch]
        # What has been learnt stays so while it moves: the wind need not be even, and people may pass by.
        return grown(places | (often & (self._memory > 0) & grown(always, min(always.shape) // 14 + 1)), 1)


class _Shares:
    """In what share of the latest steps each flag was set."""

    def __init__(self, steps: int) -> None:
        self._latest: deque[np.ndarray] = deque(maxlen=steps)
        self._counts = np.zeros((), np.int32)

    @property
    def is_full(self) -> bool:
        return len(self._latest) == self._latest.maxlen

    def add(self, flags: np.ndarray) -> np.ndarray:
        if self.is_full:
            self._counts = self._counts - self._latest[0]
        self._latest.append(flags)
        self._counts = self._counts + flags
        return self._counts / len(self._latest)
