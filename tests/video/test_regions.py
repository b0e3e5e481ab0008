"""Where the model is made to look."""

from dataclasses import replace
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

import scenes
from footage import encode, numbered_frames
from scenes import FRAMING, holds, save, scene, walk
from unite_sdk.video import views
from unite_sdk.video.areas import Box, Polygon
from unite_sdk.video.decode import Footage, decode
from unite_sdk.video.identity import Video
from unite_sdk.video.lookout import clip_boxes
from unite_sdk.video.pixels import Orientation, Resizer, frame_of
from unite_sdk.video.regions import MAX_REGIONS, Framing


def boxes_of(frames, framing=FRAMING):
    return clip_boxes([frame_of(frame) for frame in frames[::3]], Fraction(1), framing)


@pytest.mark.parametrize(("left", "top", "size"), [(480, 60, 36), (0, 0, 54), (586, 333, 27)])
def test_a_small_actor_is_shown_as_large_as_in_the_source(tmp_path, left, top, size):
    frames = scene(2)
    path = walk(frames, left, top, "left", size=size)
    model = scenes.classifier()
    for video in (frames, Video(save(tmp_path / "a.mp4", frames))):
        answer = model.classify(video, fast=False)
        assert answer.label == "left"
        assert holds(answer.box, path)
        assert answer.to_dict()["box"] == answer.box
        assert model.classify(video, fast=True).box == answer.box
    assert (np.array(model.run.backend.seen).min(axis=-1) > 200).any(axis=-1).mean() == pytest.approx(0.5, abs=0.1)


def test_a_model_without_a_framing_sees_the_whole_picture():
    frames = scene(2)
    walk(frames, 480, 60, "right")
    answer = scenes.classifier(framing=None).classify(frames, fast=False)
    assert (answer.box, answer.confidence) == (None, 0.5)


def tight():
    frames = scene(2)
    walk(frames, 200, 90, "right", size=150)
    walk(frames, 20, 10, "left", size=27)
    return frames


def panning():
    wide = scene(2, width=700)
    return np.array([frame[:, 2 * number : 2 * number + 640] for number, frame in enumerate(wide)])


@pytest.mark.parametrize("make", [tight, panning, lambda: scene(2)])
def test_a_tight_clip_or_a_moving_camera_keeps_its_views_and_is_decoded_once(tmp_path, monkeypatch, make):
    video = Video(save(tmp_path / "a.mp4", make()))
    before = scenes.classifier(framing=None).open(video).whole()
    picks, pick = [], Footage.pick
    monkeypatch.setattr(views, "isolated", lambda function, *arguments: function(*arguments))
    monkeypatch.setattr(Footage, "pick", lambda *arguments: picks.append(1) or pick(*arguments))
    np.testing.assert_array_equal(scenes.classifier().open(video).whole(), before)
    assert (len(before), len(picks)) == (12, 1)


def test_no_crop_where_it_would_show_no_more_or_the_source_moves_as_little():
    frames = scene(2)
    walk(frames, 480, 60, "right")
    assert boxes_of(frames)
    assert not boxes_of(frames, replace(FRAMING, smallest=0.08))
    assert not boxes_of(frames[:, :288], replace(FRAMING, short_side=240))


def test_a_runner_is_one_region():
    frames = scene(2)
    path = walk(frames, 100, 100, "right", speed=20)
    (box,) = boxes_of(frames)
    assert holds(box, path)


def test_a_camera_that_trembles_still_gets_its_crop():
    frames = scene(2)
    frames[:, :, 20::80] = frames[:, :, 21::80] = frames[:, :, 22::80] = 190
    path = walk(frames, 480, 60, "right")
    frames[1::2] = np.roll(frames[1::2], 1, axis=2)
    (box,) = boxes_of(frames)
    assert holds(box, path)


def test_a_crowd_costs_a_few_regions():
    frames = scene(2)
    for left, top in product(range(20, 600, 160), (30, 160, 290)):
        walk(frames, left, top, "right")
    assert len(boxes_of(frames)) == MAX_REGIONS


def test_the_answer_is_about_the_region_that_shows_an_action():
    frames = scene(2)
    for number, frame in enumerate(frames):
        frame[200:260, 50 + 5 * number : 110 + 5 * number] = 250, 0, 0
    path = walk(frames, 480, 60, "left")
    assert boxes_of(frames)[0].left < 0.2
    answer = scenes.classifier().classify(frames, fast=False)
    assert answer.label == "left"
    assert holds(answer.box, path)


def test_a_long_wide_recording_is_judged_by_its_busy_regions(tmp_path):
    frames = scene(14)
    paths = [walk(frames, 480, 60, "left", start=2), walk(frames, 60, 250, "left", start=9, speed=7)]
    answer = scenes.classifier().classify(Video(save(tmp_path / "a.mp4", frames)), fast=False)
    assert (answer.label, answer.is_recording) == ("left", True)
    assert any(box_path[0] < (answer.box.left + answer.box.right) / 2 < box_path[2] for box_path in paths)


@pytest.mark.parametrize("turn", list(product((False, True), (1, -1), (1, -1))))
def test_a_box_is_in_the_upright_picture(monkeypatch, turn):
    monkeypatch.setattr(Orientation, "of", lambda _: Orientation(*turn))
    stored = np.random.default_rng(0).integers(0, 255, (80, 160, 3), np.uint8)
    upright = Orientation(*turn).upright(stored)
    box = Box(10, 20, 50, 80).in_shares(upright.shape[1::-1])
    np.testing.assert_array_equal(Resizer(40, box=box)(frame_of(stored)), upright[20:80, 10:50])


@pytest.mark.parametrize("tags", [{"colorspace": 1}, {"color_range": 2}, {"color_trc": 16, "color_primaries": 9}])
def test_a_crop_has_the_colours_of_the_whole(tmp_path, tags):
    def setup(stream):
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)

    path = encode(tmp_path / "a.mp4", numbered_frames(2), pixels="yuv420p10le", setup=setup)
    whole, crop = (decode(Video(path, box=box), np.arange, 48).frames for box in (None, Box(0, 0.6, 0.4, 1)))
    np.testing.assert_allclose(crop[0, 24, 24], whole[0, 40, 10], atol=2)


def test_a_box_is_part_of_what_identifies_a_clip(tmp_path):
    (tmp_path / "a").write_text("a")
    videos = [Video(tmp_path / "a", box=box) for box in (None, Box(0, 0, 0.5, 0.5), Box(0.5, 0, 1, 0.5))]
    assert [len(set(map(identify, videos))) for identify in (Video.stamp, Video.digest, str)] == [3, 3, 3]


def test_a_source_of_small_actors_in_large_pictures_is_cropped_too():
    assert Framing.of([0.15, 0.2, 0], [1080] * 3).small_below > 0.2
    assert Framing.of([0.15, 0.2, 0], [240] * 3).small_below < 0.15
    assert not Framing.of([0, 0], [1080] * 2).can_zoom((1920, 1080))


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ([0, 0, 640, 360], "from 0 to 1"),
        ([0, 0, float("nan"), 1], "from 0 to 1"),
        ([0.5, 0, 0.2, 1], "left below right"),
        ([[0, 0], [0.5, 0.5], [1, 1]], "one line"),
        ([[0, 0], [1, 1]], "three or more"),
        ([0, 0, 1], "three or more"),
        ("0,0,1,1", "three or more"),
    ],
)
def test_a_wrong_polygon_is_explained(given, reason):
    with pytest.raises(ValueError, match=reason):
        Polygon.of(given)
