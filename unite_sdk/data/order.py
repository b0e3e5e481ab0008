"""Randomness with no state: every draw follows from the seed, a name and a position.

So a resumed run, or one split differently into micro-batches, sees the same samples.
"""

import zlib
from functools import lru_cache

import numpy as np


def generator(seed: int, name: str, position: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(name.encode()), position])


class Order:
    """An endless sequence of `members`, shuffled anew each epoch."""

    def __init__(self, seed: int, name: str, members: np.ndarray) -> None:
        self._length = len(members)
        self._epoch = lru_cache(2)(lambda epoch: generator(seed, f"{name}/order", epoch).permutation(members))

    def __getitem__(self, position: int) -> int:
        epoch, place = divmod(position, self._length)
        return int(self._epoch(epoch)[place])


class BalancedOrder:
    """Takes the classes in shuffled turns, so that a rare class is seen as often as a common one."""

    def __init__(self, seed: int, name: str, labels: np.ndarray) -> None:
        classes = np.unique(labels)
        self._turns = Order(seed, name, classes)
        self._members = {label: Order(seed, f"{name}/{label}", np.flatnonzero(labels == label)) for label in classes}

    def __getitem__(self, position: int) -> int:
        return self._members[self._turns[position]][position // len(self._members)]
