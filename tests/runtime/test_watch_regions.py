"""Watching wide pictures: several actions at once, masks and zones, and movement that never stops."""

import threading
from itertools import product

import av
import numpy as np
import pytest

import scenes
from scenes import FRAMING, actions, holds, save, scene, walk, watch
from unite_sdk.runtime.watching.events import Event, score_events
from unite_sdk.runtime.watching.outputs import write_annotated, write_subtitles
from unite_sdk.runtime.watching.windows import WindowScorer
from unite_sdk.video.activity import IDLE_BELOW
from unite_sdk.video.areas import Coverage, Polygon
from unite_sdk.video.identity import Video
from unite_sdk.video.regions import MAX_REGIONS
from unite_sdk.video.restless import Restless
from unite_sdk.video.streams import Source, sample_source


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """One goes right from 1 s to 8 s. Meanwhile another goes left, from 3 s to 5 s."""
    frames = scene(10)
    paths = walk(frames, 40, 250, "right", start=1, seconds=7, speed=3), walk(frames, 480, 60, "left", start=3)
    return save(tmp_path_factory.mktemp("pair") / "a.mp4", frames), paths


@pytest.mark.parametrize("frames", [4, 8])
def test_two_actions_at_once_each_have_their_time_and_box(pair, frames):
    segments = watch(pair[0], scenes.classifier(frames=frames))
    found = actions(segments)
    expected = [("right", 1, 7.8), ("left", 3, 4.8)]
    assert [(each.label, each.start, each.end) for each in found] == [pytest.approx(e, abs=0.4) for e in expected]
    assert all(holds(action.box, path) for action, path in zip(found, pair[1], strict=True))
    assert found[0].region != found[1].region
    idle = [(each.start, each.end, each.box) for each in segments if not each.label]
    assert idle == [(0, found[0].start, None), (found[0].end, 10, None)]


def test_overlapping_actions_are_drawn_subtitled_and_scored(pair, tmp_path):
    segments = watch(pair[0])
    write_subtitles(tmp_path / "a.vtt", segments)
    assert [cue.split()[3] for cue in (tmp_path / "a.vtt").read_text().split("\n\n")[1:]] == ["right", "left"]
    result = score_events([Event("a", 1, 8, "right"), Event("a", 3, 5, "left")], segments[::-1], ["left", "right"], 0)
    assert (result.overall.recall, result.overall.false_alarms_per_hour, result.hours) == (100, 0, 10 / 3600)

    write_annotated(tmp_path / "a.mp4", Video(pair[0]), segments)
    with av.open(str(tmp_path / "a.mp4")) as video:
        frames = [frame.to_ndarray(format="rgb24").astype(int) for frame in video.decode(video=0)]

    def is_drawn(frame, box):
        red, _, blue = frame[round(480 * box.bottom), round(853 * (box.left + box.right) / 2)]
        return red - blue > 80

    drawn = [[is_drawn(frames[5 * second], each.box) for each in actions(segments)] for second in (0, 2, 4, 6, 9)]
    assert drawn == [[False, False], [True, False], [True, True], [True, False], [False, False]]


def test_a_clip_shorter_than_a_window_is_cropped_too(tmp_path):
    frames = scene(1.2)
    walk(frames, 480, 60, "left", seconds=1.2)
    assert [each.label for each in watch(save(tmp_path / "a.mp4", frames))] == ["left"]


def test_a_passer_by_near_the_camera_hides_no_action_far_from_it(tmp_path):
    frames = scene(2)
    for number, frame in enumerate(frames):
        frame[100:300, 20 + 8 * number : 100 + 8 * number] = 250, 0, 0
    path = walk(frames, 480, 60, "left")
    (action,) = actions(watch(save(tmp_path / "a.mp4", frames)))
    assert action.label == "left"
    assert holds(action.box, path)


def test_a_crowd_costs_a_few_regions_a_window(tmp_path):
    frames = scene(1.6)
    for left, top in product(range(20, 600, 160), (30, 160, 290)):
        walk(frames, left, top, "right")
    model = scenes.classifier()
    assert len(actions(watch(save(tmp_path / "a.mp4", frames), model))) == MAX_REGIONS
    assert model.run.views <= 3 * MAX_REGIONS


@pytest.mark.parametrize(
    ("masks", "zones", "expected"),
    [
        ([[0, 0.5, 0.5, 1]], [], ["left"]),
        ([], [[[0.5, 0], [1, 0], [1, 0.9]]], ["left"]),
        ([], [[0, 0.5, 0.5, 1]], ["right"]),
        ([[0.7, 0, 1, 0.4]], [[0, 0, 1, 1]], ["right"]),
        ([[0, 0, 1, 1]], [], []),
    ],
)
def test_only_what_is_in_a_zone_and_under_no_mask_is_reported(pair, masks, zones, expected):
    coverage = Coverage(tuple(map(Polygon.of, masks)), tuple(map(Polygon.of, zones)))
    found = actions(watch(pair[0], coverage=coverage))
    assert [action.label for action in found] == expected
    assert all(holds(action.box, pair[1][action.label == "left"]) for action in found)


@pytest.mark.parametrize("framing", [FRAMING, None])
def test_the_model_never_sees_what_is_masked(tmp_path, framing):
    frames = scene(2)
    walk(frames, 300, 160, "left")
    frames[:, 146:154, 300:372] = 255, 0, 0
    path = save(tmp_path / "a.mp4", frames)

    def reddest(coverage):
        model = scenes.classifier(framing)
        watch(path, model, coverage=coverage)
        seen = np.array(model.run.backend.seen, int)
        return (seen[..., 0] - seen[..., 1]).max()

    assert reddest(Coverage(masks=(Polygon.of([0.45, 0.39, 0.6, 0.435]),))) < 70 < reddest(Coverage())


@pytest.mark.parametrize("size", [(640, 360), (160, 90)])
def test_a_swaying_patch_and_a_clock_are_learnt_and_an_actor_is_still_found(tmp_path, size):
    scale = size[1] / 360
    frames = scene(38, *size)
    scenes.sway(frames, round(60 * scale), round(200 * scale), round(96 * scale))
    scenes.clock(frames, round(300 * scale), 4, round(50 * scale))
    walk(frames, size[0] - 76, round(160 * scale), "left", start=34)
    path = save(tmp_path / "a.mp4", frames)
    scorer = WindowScorer(scenes.classifier(), None, False, threading.Event())
    windows = list(scorer.scored(sample_source(Source("a", Video(path)), scorer.plan, 1), is_live=True))
    shown = {int(each.span[1]) for each in windows if any(region.probabilities is not None for region in each.regions)}
    assert set(range(2, 20)) <= shown
    assert not set(range(22, 34)) & shown
    late = [(each.label, each.start) for each in actions(watch(path)) if each.end > 30]
    assert late == [pytest.approx(("left", 34), abs=0.8)]


def test_what_is_learnt_is_forgotten_and_people_are_never_learnt():
    def counts(steps):
        restless = Restless(step=1)
        return [restless(2 * IDLE_BELOW * step).any() for step in steps]

    patch, nothing = np.zeros((2, 56, 99))
    patch[10:20, 10:20] = 1
    assert counts([patch] * 30) == [True] * 19 + [False] * 11
    assert not counts([patch] * 22 + [nothing] * 20 + [patch])[-1]
    assert counts([patch] * 60 + [nothing] * 75 + [patch])[-1]
    assert all(counts([np.ones((56, 99))] * 30))
    queue = [np.roll(patch, 3 * (number // 3 % 3), axis=1) for number in range(60)]
    assert all(counts(queue))
