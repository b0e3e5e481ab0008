import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pytest

from unite_sdk.runtime.backends import Backend
from unite_sdk.runtime.batching import Batcher


class Doubling(Backend):
    batch = 5

    def __init__(self, concurrency=1):
        self.concurrency, self.sizes = concurrency, []

    def __call__(self, views):
        self.sizes.append(len(views))
        time.sleep(0.005)
        if (views < 0).any():
            raise ArithmeticError
        return 2 * views


@pytest.mark.parametrize("concurrency", [1, 2])
def test_callers_share_bounded_batches_and_get_their_own_answers(concurrency):
    backend, requests = (
        Doubling(concurrency),
        [100 * number + np.arange(size) for number, size in enumerate([1, 2, 12] * 10)],
    )
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(Batcher(backend), requests))
    assert all(np.array_equal(answer, 2 * request) for answer, request in zip(answers, requests, strict=True))
    assert max(backend.sizes) == 5
    assert len(backend.sizes) < 50


def test_a_failure_or_a_caller_that_gives_up_leaves_it_usable():
    run, abandoned = Batcher(Doubling()), threading.Event()
    abandoned.set()
    with pytest.raises(ArithmeticError):
        run(np.array([-1]))
    with pytest.raises(CancelledError):
        run(np.arange(9), abandoned)
    assert run(np.array([3])) == [6]
    assert run.backend.sizes == [1, 1]
