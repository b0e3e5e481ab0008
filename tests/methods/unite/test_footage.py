import json
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch

import footage
import tiny
from unite_sdk import Adapter, Predictor
from unite_sdk.data.cache import FrameCache
from unite_sdk.methods.unite.dataset import Dataset
from unite_sdk.methods.unite.listing import Listing
from unite_sdk.methods.unite.presets import resolve_config
from unite_sdk.methods.unite.stages.rejection import Rejection, unfamiliar
from unite_sdk.video.activity import IDLE_BELOW, clip_activity
from unite_sdk.video.decode import Footage, decode
from unite_sdk.video.encode import write_video
from unite_sdk.video.identity import Video
from unite_sdk.video.recordings import Windowing, find_windows

WINDOWING = Windowing(12 / 25, 4, 12, IDLE_BELOW)


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    root = tmp_path_factory.mktemp("cameras")
    footage.write_recording(root / "busy/a.mp4", ["left", "right"] * 6)
    footage.write_recording(root / "quiet/b.mp4", ["left", "right"], pause=100, seed=1)
    write_video(root / "dead/c.mp4", np.full((400, 48, 64, 3), 20, np.uint8))
    return root


def read(source, target, **changes):
    config = resolve_config("cpu", False, {"cache.short_side": 48, "footage": changes})
    return Dataset(Listing.find(source, target), FrameCache(**config.cache.model_dump()), config)


def test_noise_flicker_and_cuts_are_not_activity():
    rng = np.random.default_rng(0)
    moving = footage.sliding_square(True, rng, dark=True)[::3]
    still = moving[:1] * rng.uniform(0.85, 1.15, (4, 1, 1, 1)) + rng.normal(8, 4, moving.shape)
    assert clip_activity(still.clip(0).astype(np.uint8)) < IDLE_BELOW < clip_activity(moving)
    assert clip_activity(moving[[0, 0, 3, 3]]) < IDLE_BELOW


def test_windows_land_on_the_events(recording):
    found = [window.video.start for window in find_windows(Video(recording[0]), WINDOWING, 0, 1e9) if window.activity]
    assert sorted(found[:4]) == pytest.approx([start for start, _, _ in recording[1]], abs=0.15)


def test_the_busy_windows_come_first_when_stillness_is_an_action(recording):
    found = find_windows(Video(recording[0]), replace(WINDOWING, idle_below=0), 0, 1e9)
    starts = sorted(window.video.start for window in found[:4])
    assert starts == pytest.approx([start for start, _, _ in recording[1]], abs=0.15)
    assert all(window.activity for window in found)
    assert not found[-1].is_moving


def test_a_large_recording_is_only_partly_decoded(target, monkeypatch):
    picked, pick = [], Footage.pick
    monkeypatch.setattr(Footage, "pick", lambda self, wanted, threads: picked.extend(wanted) or pick(self, wanted))
    assert any(window.activity for window in find_windows(Video(target / "busy/a.mp4"), WINDOWING, 1e9, 0))
    assert len(picked) < 0.15 * 12 * 92 / 3


def test_a_long_file_with_no_timestamps_is_entered_at_keyframes(tmp_path):
    path = footage.encode(tmp_path / "a.avi", np.tile(footage.numbered_frames(256, 32, 16), (13, 1, 1, 1)), "mpeg4")
    assert footage.numbers_in(decode(Video(path), lambda _: np.array([5, 2000, 3327]), 16).frames) == [5, 208, 255]


def test_cameras_take_turns_within_the_limit(domains, target):
    data = read(domains / "source", target, max_windows=6)
    assert Counter(cached.video.path.parent.name for cached in data.target) == {"busy": 4, "quiet": 2}
    assert data.windowing.seconds == pytest.approx(12 / 25)


def test_a_recording_is_searched_once_until_it_changes(domains, target, tmp_path, monkeypatch):
    recording = shutil.copyfile(target / "quiet/b.mp4", tmp_path / "b.mp4")
    first, searched = read(domains / "source", tmp_path), []
    monkeypatch.setattr(
        "unite_sdk.methods.unite.footage.isolated", lambda _, video, *rest: searched.append(video) or []
    )
    assert (read(domains / "source", tmp_path).target, searched) == (first.target, [])
    recording.write_bytes(recording.read_bytes())
    assert (read(domains / "source", tmp_path).target, searched) == ([], [Video(recording)])


def test_trimmed_targets_are_left_alone_and_dead_ones_refused(domains, target):
    trimmed = read(domains / "source", domains / "target")
    assert [cached.video for cached in trimmed.target] == trimmed.listing.target
    assert len(read(domains / "source", target, cut=False).target) == 3
    assert "Nothing moves" in read(domains / "source", target / "dead").problems()[0]


def test_stillness_is_not_idle_when_a_class_is_still(domains, tmp_path):
    source = shutil.copytree(domains / "source", tmp_path / "source")
    write_video(source / "resting/0.mp4", np.full((12, 48, 64, 3), 90, np.uint8))
    assert read(source, domains / "target").windowing.idle_below == 0
    assert read(source, domains / "target", background="resting").windowing.idle_below == IDLE_BELOW


def test_idle_and_unfamiliar_windows_get_no_action_and_bend_no_label():
    torch.manual_seed(0)
    actions = torch.cat([torch.randn(20, 3).softmax(dim=1), torch.zeros(20, 1)], dim=1)
    both = torch.cat([actions, torch.tensor([0.9, 0.05, 0.05, 0]).expand(200, -1)])
    places, nothing = torch.arange(220), torch.zeros(20, dtype=torch.bool)
    alone = Rejection(nothing, nothing, 3).label(actions, 0 * actions, None, 0.6)
    mixed = Rejection(places >= 120, (places >= 20) & (places < 120), 3).label(both, 0 * both, None, 0.6)
    torch.testing.assert_close(mixed.at(places[:20]), alone)
    assert not mixed.selected[20:120].any()
    assert (mixed.selected & (mixed.classes == 3))[120:].all()

    embeddings = torch.cat([0.3 + 0.01 * torch.rand(20, 1), torch.tensor([[0.1]])])
    assert unfamiliar(embeddings, torch.ones(1, 1), torch.ones(21, dtype=torch.bool), 1).nonzero().tolist() == [[20]]


def test_adapting_on_recordings_with_a_background_class(domains, target, tiny_clip, recording, unite, tmp_path):
    source = shutil.copytree(domains / "source", tmp_path / "source")
    for number in range(4):
        write_video(
            source / f"Nothing/{number}.mp4", footage.sliding_square(True, np.random.default_rng(number))[[5] * 12]
        )
    run = Adapter(
        source, target, tmp_path / "run", settings=tiny.settings(tiny_clip), background="nothing", device="cpu"
    ).fit()
    assert run.report["footage"] | {"unfamiliar": 0} == {"recordings": 3, "windows": 21, "idle": 7, "unfamiliar": 0}
    cameras = {name: (row["videos"], row["warning"]) for name, row in run.report["cameras"].items()}
    assert cameras == {"busy": (12, None), "dead": (0, "no usable activity"), "quiet": (2, None)}
    predictor = Predictor(run)
    assert predictor.manifest.background == "Nothing"
    assert {"left", "right"} <= set(predictor.manifest.thresholds)
    assert [each.label for each in predictor.watch(recording[0]) if each.label] == [label for *_, label in recording[1]]


def test_predict_on_a_recording_combines_its_busy_windows(finished_run, target, unite, tmp_path):
    footage.write_recording(tmp_path / "long.mp4", ["right", "right"], pause=200)
    _, output, messages = unite("predict", finished_run, tmp_path / "long.mp4", target / "dead/c.mp4", "--json")
    assert [json.loads(line)["label"] for line in output.splitlines()] == ["right", None]
    assert "unite watch" in messages
