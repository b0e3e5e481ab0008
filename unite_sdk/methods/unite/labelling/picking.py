"""Which clips to label: those that would teach the model most, or a random draw that measures it.

Shapes: N clips, C classes, F features.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unite_sdk.video.identity import Video

_RESERVED_SHARE = 0.2
_MOST_CANDIDATES = 2000
_SAME_SCENE = 0.9  # a cosine
_MOST_OF_A_SCENE = 2
_LEAST_DOUBT = 0.01  # so that clips which the model is sure of are still told apart by their variety


def lots(clips: Sequence[Video]) -> np.ndarray:
    """A random number from 0 to 1 for each clip. It comes from the footage, so every run gives a clip the same."""
    return np.array([int(replace(clip, box=None).digest()[:12], 16) / 16**12 for clip in clips])


def is_reserved(lots: np.ndarray) -> np.ndarray:
    """The random draw starts with these. If the hard clips among them were chosen for training, it would flatter."""
    return lots < _RESERVED_SHARE


def at_random(lots: np.ndarray, is_free: np.ndarray, count: int) -> list[int]:
    return [index for index in lots.argsort(kind="stable").tolist() if is_free[index]][:count]


def most_helpful(
    probabilities: np.ndarray, rows: np.ndarray, cameras: np.ndarray, lots: np.ndarray, is_free: np.ndarray, count: int
) -> list[int]:
    """Each pick is the clip that best stands for doubtful clips which no earlier pick stands for.

    `rows` `[N, F]` are centred features, and `cameras` are numbers. Clips that are not free count as picked already.
    """
    sample = np.lexsort((-lots, is_free))[: (~is_free).sum() + _MOST_CANDIDATES]
    unit = rows[sample] / np.linalg.norm(rows[sample], axis=1, keepdims=True).clip(min=1e-9)
    likeness = (unit @ unit.T).clip(min=0)
    runner_up, best = np.sort(probabilities[sample], axis=1)[:, -2:].T
    doubt = np.sqrt(1 - (best - runner_up) + _LEAST_DOUBT**2)
    groupings = probabilities[sample].argmax(axis=1), cameras[sample]

    is_taken = ~is_free[sample]
    picks: list[int] = []
    while len(picks) < count and not is_taken.all():
        covered = likeness[is_taken].max(axis=0, initial=0)
        gain = (likeness - covered).clip(min=0) @ doubt
        for groups in groupings:
            gain = gain / _crowding(groups, is_taken)
        is_repeat = (likeness[is_taken] > _SAME_SCENE).sum(axis=0) >= _MOST_OF_A_SCENE
        pick = np.lexsort((-gain, is_reserved(lots[sample]), is_repeat, is_taken))[0]
        is_taken[pick] = True
        picks.append(int(sample[pick]))
    return picks


def _crowding(groups: np.ndarray, is_taken: np.ndarray) -> np.ndarray:
    """For each clip, 1 plus how far its group is beyond an even share of the picks."""
    taken = np.bincount(groups, is_taken)
    even = (is_taken.sum() + 1) / len(np.unique(groups))
    return 1 + (taken[groups] / max(even, 1) - 1).clip(min=0)
