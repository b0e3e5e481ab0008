"""Timestamps that jump, restart, bunch or are absent."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from footage import encode, numbered_frames, numbers_in, sliding_square, with_jump
from unite_sdk import Predictor
from unite_sdk.video.clock import JUMP_SECONDS, playing_times
from unite_sdk.video.decode import Footage, decode
from unite_sdk.video.identity import Video
from unite_sdk.video.recordings import Windowing, find_windows
from unite_sdk.video.sampling import even_time_grid

MODEL = Path(__file__).parents[1] / "fixtures/format-2"
EPOCH = 1_700_000_000
LEAPS = st.sampled_from([6, 8520, 86_400, EPOCH])


@given(st.lists(st.floats(-EPOCH, EPOCH) | st.floats(0, 1) | st.just(np.nan), min_size=1, max_size=40))
def test_any_stamps_give_rising_times_that_follow_the_frames(stamps):
    times, jumps = playing_times(np.array(stamps), 0.04)
    assert (len(times), times[0]) == (len(stamps), 0)
    assert (np.diff(times) >= 0).all()
    assert times[-1] <= JUMP_SECONDS * len(stamps)
    assert (jumps.skipped >= 0).all()


@given(
    st.sampled_from([5, 25, 29.97, 60]),
    st.lists(st.tuples(st.integers(4, 12), LEAPS, st.sampled_from([1, -1])), min_size=1, max_size=4),
    st.integers(1, 6),
    st.sampled_from([0, 0.001, np.nan]),
)
def test_a_steady_camera_keeps_its_rate_whatever_its_stamps_do(rate, pieces, burst, spacing):
    """Each piece is some bursts of frames, and then the clock leaps forward or back."""
    stamps, now = [], 0
    for bursts, leap, direction in pieces:
        for _ in range(bursts):
            stamps += [now, *(now + spacing * np.arange(1, burst))]
            now += burst / rate
        now += leap * direction
    times, jumps = playing_times(np.array(stamps), 1)
    assert times == pytest.approx(np.arange(len(stamps)) / rate, abs=1e-3)
    assert even_time_grid(times).tolist() == list(range(len(stamps)))
    if all(direction > 0 for _, _, direction in pieces):
        assert jumps.on_clock(times)[::burst] == pytest.approx(stamps[::burst], abs=1e-3, rel=0)


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(13, 30), st.sampled_from([0, 7, 9000, 250_000])), min_size=2, max_size=4),
    st.booleans(),
)
def test_joined_streams_give_every_frame_in_order(tmp_path_factory, pieces, has_b_frames):
    """Each piece is stamped from its own start, in frames: so the clock jumps, restarts or overlaps."""
    folder, frames = tmp_path_factory.mktemp("joined"), numbered_frames(120, 32, 16)
    content, count = b"", 0
    for length, start in pieces:
        options = {"stamps": range(start + 2, start + 2 + length), "bf": str(2 * has_b_frames), "b_strategy": "0"}
        content += encode(folder / "piece.ts", frames[count : count + length], **options).read_bytes()
        count += length
    (folder / "all.ts").write_bytes(content)
    decoded = decode(Video(folder / "all.ts"), np.arange, 16)
    assert numbers_in(decoded.frames) == list(range(count))
    assert (decoded.seconds, decoded.warning) == (pytest.approx(count / 25, abs=0.01), None)


@pytest.mark.parametrize("seconds", [60, 86_400, EPOCH])
def test_a_jump_changes_no_answer(tmp_path, seconds):
    frames, predictor = sliding_square(True, np.random.default_rng(0), dark=True), Predictor(MODEL)
    plain = predictor.predict(encode(tmp_path / "plain.mkv", frames, qp="0"))
    jumping = predictor.predict(encode(tmp_path / "jump.mkv", frames, stamps=with_jump(frames, seconds), qp="0"))
    assert (jumping.probabilities, jumping.is_recording) == (plain.probabilities, False)


@pytest.mark.parametrize("at", [20, 46, 80], ids=["before", "during", "after"])
def test_watch_gives_the_files_own_times_and_no_label_in_a_jump(tmp_path, at):
    action, predictor = sliding_square(True, np.random.default_rng(0), dark=True), Predictor(MODEL)
    frames = np.concatenate([action[[0] * 40], action, action[[-1] * 48]])
    _, plain, _ = predictor.watch(encode(tmp_path / "plain.mkv", frames, qp="0"))
    segments = list(predictor.watch(encode(tmp_path / "a.mkv", frames, stamps=with_jump(frames, EPOCH, at), qp="0")))
    assert [segment.start for segment in segments] == [0, *(segment.end for segment in segments[:-1])]
    assert segments[-1].end == EPOCH + 4
    actions = [segment for segment in segments if segment.label]
    assert {segment.label for segment in actions} == {plain.label}
    assert actions[0].start == pytest.approx(plain.start + EPOCH * (at == 20), abs=1e-3, rel=0)
    assert sum(each.end - each.start for each in actions) == pytest.approx(plain.end - plain.start, abs=1e-3)


def test_a_lists_times_and_a_recordings_windows_are_the_files_own(tmp_path):
    action = sliding_square(True, np.random.default_rng(0))
    frames = np.concatenate([action[[0] * 200], action, action[[-1] * 50]])
    video = Video(encode(tmp_path / "a.mkv", frames, stamps=with_jump(frames, 86_400, at=100)))
    assert Footage(Video(video.path, 86_408, 86_408.4)).grid().tolist() == list(range(200, 210))
    windows = find_windows(video, Windowing(0.48, 4, 1, 4.5), 0, 1e9)
    assert windows[0].video.start == pytest.approx(86_408, abs=0.15)
    assert len(windows) < len(frames) / 12


def test_a_span_between_two_frames_shows_the_first(tmp_path):
    path = encode(tmp_path / "a.mkv", numbered_frames(4), stamps=[0, 25, 50, 75])
    assert numbers_in(decode(Video(path, 1.2, 1.7), np.arange, 32).frames) == [1]
