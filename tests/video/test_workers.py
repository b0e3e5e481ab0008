import os
from pathlib import Path

import pytest

import misbehaving
from unite_sdk.errors import VideoError
from unite_sdk.video import workers
from unite_sdk.video.identity import Video

VIDEO = Video(Path("a.mp4"))


@pytest.mark.parametrize(("function", "reason"), [(misbehaving.crash, "crashed"), (misbehaving.hang, "hung")])
def test_a_failing_decoder_costs_one_video(monkeypatch, function, reason):
    workers.isolated(misbehaving.process_id, VIDEO)
    with monkeypatch.context() as patch, pytest.raises(VideoError, match=f"a.mp4: the decoder {reason}"):
        patch.setattr(workers, "PATIENCE_SECONDS", 2)
        workers.isolated(function, VIDEO)
    assert workers.isolated(misbehaving.process_id, VIDEO) != os.getpid()


def test_helpers_are_reused():
    assert len({workers.isolated(misbehaving.process_id, VIDEO) for _ in range(3)}) == 1


def test_map_ahead_keeps_order_and_stays_near_its_consumer():
    taken = []
    results = workers.map_ahead(lambda item: -item, (taken.append(item) or item for item in range(1000)), threads=2)
    assert [next(results) for _ in range(3)] == [0, -1, -2]
    assert len(taken) < 10
