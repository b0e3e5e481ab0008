import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from footage import encode, numbered_frames, numbers_in
from unite_sdk.errors import UsageError
from unite_sdk.video.identity import Video
from unite_sdk.video.sampling import clip_positions, crop_offsets, even_time_grid
from unite_sdk.video.views import Sampling, open_views


def test_clips_are_the_authors_frames():
    assert clip_positions(100, 8, 4).tolist() == [
        [2, 14, 27, 39, 52, 64, 76, 89],
        [4, 16, 29, 41, 54, 66, 78, 91],
        [7, 19, 32, 44, 57, 69, 81, 94],
        [9, 21, 34, 46, 59, 71, 83, 96],
    ]
    assert clip_positions(100, 8, 1).tolist() == [[6, 18, 31, 43, 56, 68, 80, 93]]
    assert clip_positions(5, 8, 4).tolist() == [[0, 0, 1, 2, 2, 2, 3, 4]] * 4


def test_crops_are_at_the_authors_offsets():
    assert crop_offsets(298, 224, 3) == [0, 37, 74]
    assert crop_offsets(298, 224, 1) == [37]


@given(st.integers(1, 100_000), st.integers(1, 32), st.integers(1, 8))
def test_clips_stay_in_range_and_in_order(count, frames, clips):
    positions = clip_positions(count, frames, clips)
    assert positions.shape == (clips, frames)
    assert 0 <= positions.min() <= positions.max() < count
    assert (np.diff(positions, axis=0) >= 0).all()
    assert (np.diff(positions, axis=1) >= 0).all()


@given(st.integers(1, 2000), st.sampled_from([15, 23.976, 29.97, 60, 240]))
def test_a_constant_rate_with_rounded_timestamps_keeps_every_frame(count, rate):
    assert even_time_grid((np.arange(count) / rate).round(3)).tolist() == list(range(count))


def test_a_held_frame_fills_its_time():
    assert even_time_grid(np.array([0, 1, 2, 3, 12.0])).tolist() == [0, 3, 3, 3, 4]


@given(st.integers(1, 9), st.integers(20, 90), st.integers(20, 90))
def test_views_have_one_shape_for_any_video(count, height, width):
    views = open_views(np.zeros((count, height, width, 3), np.uint8), Sampling(4, 16)).whole()
    assert views.shape[1:] == (4, 16, 16, 3)
    assert len(views) == (4 if 16 * max(height, width) // min(height, width) == 16 else 12)


@pytest.mark.parametrize("portrait", [False, True])
def test_crops_cover_both_ends_and_the_middle(portrait):
    video = np.arange(40, dtype=np.uint8).reshape(1, 1, 40, 1) * np.ones((3, 16, 1, 3), np.uint8)
    views = open_views(video.swapaxes(1, 2) if portrait else video, Sampling(2, 16, clips=1)).whole()
    assert views[:, 0, 0, 0, 0].tolist() == [0, 12, 24]
    assert views[:, 0, -1, -1, 0].tolist() == [15, 27, 39]


def test_a_file_and_its_frames_give_the_same_views(tmp_path):
    frames = numbered_frames(100, 96, 96)
    from_file = open_views(Video(encode(tmp_path / "a.mp4", frames)), Sampling(8, 64)).whole()
    assert numbers_in(from_file) == clip_positions(100, 8, 4).tolist()
    assert np.abs(from_file.astype(int) - open_views(frames, Sampling(8, 64)).whole()).mean() < 2


def test_a_float_array_is_refused():
    with pytest.raises(UsageError, match="uint8"):
        open_views(np.zeros((4, 8, 8, 3)), Sampling(2, 8)).whole()
