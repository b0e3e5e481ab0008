import numpy as np

from unite_sdk.methods.unite.labelling.picking import at_random, most_helpful


def pick(confidence, rows, count, cameras=None, lots=None, taken=()):
    confidence = np.array(confidence)
    is_free = ~np.isin(np.arange(len(rows)), taken)
    cameras = np.zeros(len(rows), int) if cameras is None else np.array(cameras)
    lots = np.ones(len(rows)) if lots is None else np.array(lots)
    return most_helpful(np.stack([confidence, 1 - confidence], axis=1), np.array(rows), cameras, lots, is_free, count)


def test_doubtful_clips_come_first():
    assert pick([0.99, 0.55, 0.9, 0.7], np.eye(4), 3) == [1, 3, 2]


def test_a_scene_gets_two_picks_at_most_however_doubtful():
    scene = np.eye(12)[:9] * 0.3 + np.eye(12)[9]
    picks = pick([0.5] * 9 + [1, 1], [*scene, *np.eye(12)[10:]], 4)
    assert sorted(picks)[2:] == [9, 10]


def test_a_clip_like_a_labelled_one_waits():
    assert pick([0.5, 0.5, 0.8], [[1, 0], [1, 0], [0, 1.0]], 1, taken=[0]) == [2]


def test_picks_are_spread_over_classes_and_cameras():
    assert 8 in pick([0.6] * 8 + [0.35], np.eye(9), 4)
    assert 8 in pick([0.6] * 8 + [0.65], np.eye(9), 4, cameras=[0] * 8 + [1])


def test_the_random_draws_clips_are_chosen_last():
    lots = [0.1, 0.9, 0.5]
    assert pick([0.5, 0.9, 0.8], np.eye(3), 3, lots=lots) == [2, 1, 0]
    assert at_random(np.array(lots), np.array([True, True, False]), 2) == [0, 1]
