"""Deciding, counting false alarms and calibrating, with a back end whose answers follow from the picture."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import footage
from unite_sdk import Predictor
from unite_sdk.errors import UniteError, UsageError
from unite_sdk.runtime import predictor as predictor_module
from unite_sdk.runtime.backends import Backend
from unite_sdk.runtime.decision import decide
from unite_sdk.runtime.manifest import ModelFolder
from unite_sdk.runtime.watching.calibration import Setting
from unite_sdk.runtime.watching.false_alarms import FalseAlarms
from unite_sdk.video.encode import write_video
from unite_sdk.video.recordings import Windowing

FIXTURE = Path(__file__).parents[1] / "fixtures/format-3/model"
SECONDS = 12 / 25


class ByBackdrop(Backend):
    """Always `left`. The chance of an action is the backdrop's brightness over 200."""

    batch = 8

    def __call__(self, views):
        action = np.median(views, axis=(1, 2, 3, 4)) / 200
        return np.stack([np.ones(len(views)), np.zeros(len(views)), action.clip(0, 1)], axis=1).astype(np.float32)


def write_mover(path, action):
    frames = footage.sliding_square(True, np.random.default_rng(0))
    frames[frames != 250] = round(200 * action)
    write_video(path, frames)
    return path


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setattr(predictor_module, "open_backend", lambda *_: ByBackdrop())
    (tmp_path / "model").mkdir()
    shutil.copy(FIXTURE / "manifest.json", tmp_path / "model")
    model = ModelFolder.open(tmp_path / "model")
    changes = {"classes": ["left", "right"], "measures": {"action": 1}, "thresholds": {"left": 0.5, "right": 0.5}}
    model.manifest = model.manifest.model_copy(update=changes | {"windowing": Windowing(SECONDS, 4, 12, 1)})
    model.save()
    return model


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("site")
    for action in (0.2, 0.42, 0.55, 0.7):
        write_mover(root / f"ordinary/{action}.mp4", action)
    for action in (0.62, 0.8, 0.85, 0.9):
        write_mover(root / f"events/left/{action}.mp4", action)
    return root


def test_a_sure_class_is_no_event_unless_an_action_happens(model):
    assert decide(np.array([0.9, 0.1, 0.8]), model.manifest) == ("left", pytest.approx(0.72))
    assert decide(np.array([0.9, 0.1, 0.5]), model.manifest) == (None, pytest.approx(0.45))
    assert decide(np.array([0.4, 0.6, 1.0]), model.manifest) == ("right", pytest.approx(0.6))


def test_no_background_is_an_event(model):
    changes = {"classes": ["fall", "normal", "other"], "background": "normal", "other_backgrounds": ["other"]}
    manifest = model.manifest.model_copy(update=changes)
    assert [decide(np.append(row, 1), manifest).label for row in np.eye(3)] == ["fall", None, None]


def test_predict_keeps_its_label_and_says_when_it_is_none_of_these(model, site, unite):
    clips = site / "ordinary/0.2.mp4", site / "events/left/0.9.mp4"
    _, output, _ = unite("predict", model.path, *clips, "--fast", "--json")
    passer_by, action = map(json.loads, output.splitlines())
    assert (passer_by["label"], passer_by["probabilities"]) == ("left", {"left": 1, "right": 0})
    assert (passer_by["none_of_these"], "none_of_these" in action) == (True, False)


def test_evaluate_counts_what_watch_reports(model, site, unite, tmp_path):
    negatives = shutil.copytree(site / "ordinary", tmp_path / "ordinary")
    (negatives / "broken.mp4").write_bytes(b"no video")
    status, output, messages = unite("evaluate", model.path, site / "events", "--negatives", negatives, "--json")
    result = json.loads(output)
    alarms = result["false_alarms"]
    assert (status, result["top1"], alarms["unreadable"], alarms["per_class"]) == (1, 100, 1, {"left": 2})
    assert alarms["per_hour"] == pytest.approx(2 * 3600 / (4 * SECONDS))
    assert "broken.mp4" in messages
    watched = [segment for segment in Predictor(model.path).watch(site / "ordinary") if segment.label]
    assert alarms["labelled"] == pytest.approx(100 * sum(each.end - each.start for each in watched) / (4 * SECONDS))

    status, output, _ = unite("evaluate", model.path, "--negatives", site / "ordinary/0.2.mp4")
    assert (status, output.startswith("No false alarm")) == (0, True)
    assert unite("evaluate", model.path)[0] == 2


def test_calibrate_trades_recall_for_false_alarms(model, site, unite):
    status, output, messages = unite(
        "calibrate", model.path, "--negatives", site / "ordinary", "--events", site / "events"
    )
    rows = [line.split() for line in output.splitlines()]
    assert status == 0
    assert [(row[0], row[2]) for row in rows if row[-1] in ("original", "stored")] == [
        ("3,750.0", "100.0%"),
        ("0.0", "75.0%"),
    ]
    assert "cannot vouch" in messages
    predictor = Predictor(model.path)
    assert 0.7 < predictor.manifest.thresholds["left"] < 0.8
    assert predictor.manifest.thresholds["right"] == 0.5
    assert predictor.false_alarms(site / "ordinary").alarms == 0

    # A second calibration starts from the model's own thresholds, and may also lower them.
    assert predictor.calibrate(site / "ordinary", max_false_alarms=2000).stored.false_alarms.alarms == 1
    assert predictor.calibrate(site / "ordinary", max_false_alarms=6000).stored.false_alarms.alarms == 3
    assert predictor.manifest.thresholds == ModelFolder.open(model.path).manifest.thresholds
    assert 0.2 < predictor.manifest.thresholds["left"] < 0.42


def test_a_calibration_that_fails_changes_nothing(model, site, tmp_path):
    before = (model.path / "manifest.json").read_bytes()
    predictor = Predictor(model.path)
    with pytest.raises(UniteError, match="No threshold gives that rate"):
        predictor.calibrate(write_mover(tmp_path / "sure.mp4", 1.05))
    with pytest.raises(UsageError, match="among the negatives, but has a listed left"):
        predictor.calibrate(site, site / "events")
    with pytest.raises(UsageError, match="from 0 up"):
        predictor.calibrate(site / "ordinary", max_false_alarms=-1)
    assert (model.path / "manifest.json").read_bytes() == before


def test_one_endless_alarm_is_no_low_rate():
    brief, endless = (Setting({}, FalseAlarms(1, 0, 2, 1, 0.5, labelled, {"left": 1}), None) for labelled in (0.1, 90))
    assert (brief.meets(1), endless.meets(1)) == (True, False)
