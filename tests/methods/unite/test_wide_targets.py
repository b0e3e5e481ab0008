"""`adapt` and `inspect` on pictures that are wider than the source's."""

import numpy as np
import pytest

import scenes
from scenes import holds, save, scene, walk
from unite_sdk.data.cache import FrameCache
from unite_sdk.methods.unite import inspection
from unite_sdk.methods.unite.dataset import Dataset
from unite_sdk.methods.unite.listing import Listing
from unite_sdk.methods.unite.presets import resolve_config
from unite_sdk.video.identity import Video

SETTINGS = {"cache.short_side": 96, "student.frames": 4}


def write_source(root, size):
    for label in ("left", "right"):
        frames = scene(2, *size)
        walk(frames, 10, 14, label)
        save(root / label / "a.mp4", frames)
    return root


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_source(tmp_path_factory.mktemp("source"), (96, 72))


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    frames = scene(2)
    paths = walk(frames, 40, 250, "right"), walk(frames, 480, 60, "left")
    return save(tmp_path_factory.mktemp("wide") / "a.mp4", frames), paths


def read(source, target):
    config = resolve_config("cpu", False, SETTINGS)
    return Dataset(Listing.find(source, target), FrameCache(**config.cache.model_dump()), config)


def actor_height(data, cached):
    return (data.cache.read(cached, np.arange(cached.count)).min(axis=-1) > 200).any(axis=-1).mean()


def test_each_region_of_a_wide_clip_is_a_clip_like_the_source_s(source, wide):
    data = read(source, wide[0].parent)
    assert data.windowing.regions.actor_size == pytest.approx(0.5, abs=0.06)
    assert not any(cached.video.box for cached in data.source)
    boxes = sorted(cached.video.box for cached in data.target)
    assert all(holds(box, path) for box, path in zip(boxes, wide[1], strict=True))
    assert [actor_height(data, cached) for cached in data.target] == pytest.approx([0.5, 0.5], abs=0.1)
    assert scenes.classifier(data.windowing.regions).classify(Video(wide[0]), fast=True).box in boxes
    assert read(source, wide[0].parent).target == data.target


def test_a_wide_recording_gives_windows_of_its_actor_and_none_of_its_tree(source, tmp_path):
    frames = scene(26)
    scenes.sway(frames, 60, 200)
    path = walk(frames, 480, 60, "left", start=4)
    save(tmp_path / "a.mp4", frames)
    data = read(source, tmp_path)
    (window,) = data.target
    assert window.video.start == pytest.approx(4, abs=0.5)
    assert holds(window.video.box, path)
    assert actor_height(data, window) == pytest.approx(0.5, abs=0.1)


def test_a_wide_source_is_cropped_too(wide, tmp_path):
    data = read(write_source(tmp_path, (640, 360)), wide[0].parent)
    assert [bool(cached.video.box) for cached in data.source + data.target] == [True] * 4


def test_inspect_says_when_the_actors_differ_in_size(source, wide, unite, monkeypatch):
    monkeypatch.setattr(inspection, "architectures", lambda _: [])
    monkeypatch.setattr(inspection, "estimate_seconds", lambda *_: None)
    found = inspection.inspect(source, wide[0].parent, settings=SETTINGS)
    assert [found.source.actor_size, found.target.actor_size] == pytest.approx([0.5, 0.1], abs=0.03)
    assert found.target.sizes == {"640x360": 2}
    assert inspection.inspect(source, source, settings=SETTINGS).notes == []
    output = unite("inspect", "--source", source, "--target", wide[0].parent)[1]
    assert "times smaller than the source's. 2 of its 2 clips are crops" in " ".join(output.split())
