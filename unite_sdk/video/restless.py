"""Learn where movement never stops, as in a tree, a screen or a clock, so that it is not taken for an action."""

from collections import deque
from itertools import chain, islice

import numpy as np

from unite_sdk.video.activity import IDLE_BELOW
from unite_sdk.video.cells import grown, length, patches

_LEARNING_SECONDS = 20
_LEARNING_STEPS = 8  # at least, however far apart they are
_LONGEST_MEMORY_SECONDS = 300
_ALWAYS = 0.85  # of the steps
_OFTEN = 0.15
_MOST_OF_THE_PICTURE = 0.4  # beyond which it is the camera that moves, or the action fills the picture
_STEADY = 0.6  # of the cells that move often in a patch, those that move always


class Restless:
    """A place is ignored once it has moved for 20 s on end, and through a lull as long as it has been ignored.

    People move now here and now there. So a patch that is `tall` enough for the actors of a tight picture, as a share
    of its short side, is learnt only if the same cells move all the time.
    """

    def __init__(self, step: float, tall: float) -> None:
        self._step = step
        self._tall = tall
        self._learning_steps = max(round(_LEARNING_SECONDS / step), _LEARNING_STEPS)
        self._recent: deque[np.ndarray] = deque(maxlen=self._learning_steps)
        self._counts: np.ndarray | int = 0
        self._memory: np.ndarray | float = 0.0
        """For how many more seconds each cell is ignored."""

    def __call__(self, changes: np.ndarray) -> np.ndarray:
        """Learns from one step's changes, and gives those that count."""
        is_moving = grown(changes >= IDLE_BELOW, 1)
        if len(self._recent) == self._learning_steps:
            self._counts = self._counts - self._recent[0]
        self._recent.append(is_moving)
        self._counts = self._counts + is_moving.astype(np.int32)
        if len(self._recent) == self._learning_steps:
            gained = np.where(self._places(np.divide(self._counts, len(self._recent))), self._step, -self._step)
            self._memory = np.clip(self._memory + gained, 0, _LONGEST_MEMORY_SECONDS)
        return np.where(self._memory > 0, 0, changes)

    def in_hindsight(self, pieces: list[np.ndarray]) -> list[np.ndarray]:
        """The changes that count in some pieces of a recording. What its first steps teach is applied to them too."""
        if sum(map(len, pieces)) < self._learning_steps:
            return pieces
        for changes in islice(chain.from_iterable(pieces), self._learning_steps):
            self(changes)
        return [np.array([self(changes) for changes in piece]) for piece in pieces]

    def _places(self, shares: np.ndarray) -> np.ndarray:
        always = shares >= _ALWAYS
        if not 0 < always.mean() < _MOST_OF_THE_PICTURE:
            return np.zeros_like(always)
        often = shares >= _OFTEN
        for patch in patches(often):
            is_tall = length(patch[0]) >= self._tall * min(shares.shape)
            if is_tall and always[patch].sum() < _STEADY * often[patch].sum():
                always[patch] = False
        # A branch reaches its furthest only now and then.
        reach = max(min(shares.shape) // 14, 1)
        return grown(often & grown(always, reach), 1)
