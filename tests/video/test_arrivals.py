import numpy as np
import pytest

from unite_sdk.video.arrivals import Arrival, LiveClock

CAPTURED = 1000 + np.arange(500) / 25
STAMPS = CAPTURED - 990
IS_LATER = np.arange(500) >= 200
JITTER = np.random.default_rng(0).exponential(0.01, 500)


def times_of(arrivals, stamps):
    arrivals = np.maximum.accumulate(arrivals)
    timed = list(
        LiveClock().times((Arrival(at, stamp), n) for n, (at, stamp) in enumerate(zip(arrivals, stamps, strict=True)))
    )
    assert [number for _, number in timed] == list(range(len(arrivals)))
    return np.array([time for time, _ in timed])


def in_bursts(times, seconds):
    return np.ceil(times / seconds - 1e-9) * seconds


@pytest.mark.parametrize(
    ("arrivals", "stamps"),
    [
        pytest.param(CAPTURED + JITTER, STAMPS, id="jitter"),
        pytest.param(in_bursts(CAPTURED, 2), STAMPS, id="bursts"),
        pytest.param(np.maximum(CAPTURED, 1004), STAMPS, id="the server begins with what it stored"),
        pytest.param(np.where(IS_LATER, np.maximum(CAPTURED, 1014), CAPTURED), STAMPS, id="a stall that catches up"),
        pytest.param(CAPTURED, STAMPS - 3600 * IS_LATER, id="the clock restarts"),
        pytest.param(CAPTURED, STAMPS + 3600 * IS_LATER, id="the clock leaps"),
        pytest.param(CAPTURED, STAMPS + 2 * IS_LATER, id="the clock leaps a little"),
        pytest.param(CAPTURED, [None] * 500, id="no stamps"),
        pytest.param(CAPTURED, [0] * 500, id="one stamp"),
    ],
)
def test_frames_get_the_time_of_their_capture(arrivals, stamps):
    assert times_of(arrivals, stamps) == pytest.approx(CAPTURED, abs=0.05)


@pytest.mark.parametrize("burst", [0.04, 1, 2])
@pytest.mark.parametrize("is_counted", [False, True])
def test_a_freeze_delays_all_that_follows(burst, is_counted):
    later = np.arange(500) > 200
    captured = CAPTURED + 4 * later
    assert times_of(in_bursts(captured, burst), STAMPS + 4 * later * is_counted) == pytest.approx(captured, abs=0.05)


@pytest.mark.parametrize("pace", [0.2, 0.99, 1.01])
def test_stamps_that_run_at_the_wrong_pace_do_not_add_up(pace):
    captured = np.arange(3000) / 5
    assert times_of(captured, pace * captured) == pytest.approx(captured, abs=0.25)


def test_a_packet_that_is_on_time_is_not_held():
    fed = []

    def arrivals():
        for at, stamp in zip(CAPTURED, STAMPS, strict=True):
            fed.append(at)
            yield Arrival(at, stamp), at

    assert all(at == fed[-1] for _, at in LiveClock().times(arrivals()) if at > 1002)
