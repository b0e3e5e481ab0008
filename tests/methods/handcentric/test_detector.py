"""How the detector trains: in batches, and on its teacher's boxes."""

import numpy as np
import pytest
import torch
from PIL import Image

import tiny
from unite_sdk.methods.handcentric.config import PRESETS
from unite_sdk.methods.handcentric.detector import HandDetector
from unite_sdk.methods.handcentric.detector_stages import SelfTrainDetector
from unite_sdk.methods.handcentric.job import train_detector
from unite_sdk.methods.handcentric.teacher import Teacher
from unite_sdk.runs.overrides import resolve
from unite_sdk.training.logs import read_metrics

CPU = torch.device("cpu")
FRAME = np.zeros((48, 48, 3), np.uint8)
FRAME[8:24, 4:16] = 200


def configured(**detector):
    return resolve(PRESETS, "cpu", "cpu", tiny.hand_settings(), {"detector": detector})


def untrained(config):
    return HandDetector(config.backbone, config.detector, config.size)


def bright_part(pictures, zoom=1):
    """In place of a detector: it is sure of what is bright, and doubts a second box."""
    rows, columns = (pictures[0, 0] > 0.2).nonzero().T
    box = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    return torch.tensor([[box, [0, 0, 9, 9]]]).float(), torch.tensor([[0.9, 0.4]])


@pytest.fixture
def pictures(tmp_path):
    """Of two shapes, and one has no hands."""
    Image.fromarray(FRAME).save(tmp_path / "a.png")
    Image.new("RGB", (72, 48)).save(tmp_path / "b.png")
    return {tmp_path / "a.png": [(4, 8, 16, 24)], tmp_path / "b.png": []}


@pytest.mark.parametrize("adapt", [False, True, "selftrain"])
def test_pictures_of_two_shapes_pass_as_one_batch(pictures, tmp_path, monkeypatch, adapt):
    shapes, look = [], HandDetector.look
    monkeypatch.setattr(HandDetector, "look", lambda *given: shapes.append(given[1].shape) or look(*given))
    train_detector(configured(adapt=adapt, batch=2, steps=1), pictures, lambda _: FRAME, tmp_path / "c", CPU)
    assert (2, 3, 48, 72) in shapes
    assert read_metrics(tmp_path)[0]["loss"] > 0


def test_self_training_is_the_plain_detector_until_it_is_taught(pictures, tmp_path, monkeypatch):
    monkeypatch.setattr(HandDetector, "forward", staticmethod(bright_part))
    for adapt in (False, "selftrain"):
        train_detector(configured(adapt=adapt, steps=6), pictures, lambda _: FRAME, tmp_path / f"{adapt}/c", CPU)
    plain, taught = (read_metrics(tmp_path / name) for name in ("False", "selftrain"))
    assert [row["target"] > 0 for row in taught] == [False] * 4 + [True, False]
    assert [own["source"] == row["loss"] for own, row in zip(taught, plain, strict=True)] == [True] * 5 + [False]


def test_the_teachers_sure_boxes_land_on_the_hands_of_the_mirror_image(pictures, monkeypatch):
    monkeypatch.setattr(HandDetector, "forward", staticmethod(bright_part))
    config, taught = configured(adapt="selftrain", steps=3), []
    stage = SelfTrainDetector(untrained(config), pictures, lambda _: FRAME, config)
    stage.network[0].detection_loss = lambda _, boxes: (taught.append(boxes[0].tolist()) or torch.ones(()), None)
    stage.before_step(2)
    stage.losses(**(batches := stage.load(range(1))))
    assert taught[1] == bright_part(batches["target"].permute(0, 3, 1, 2) / 255)[0][0, :1].tolist()


def test_a_frame_in_which_the_teacher_finds_nothing_is_not_taught_as_empty(pictures, monkeypatch):
    monkeypatch.setattr(HandDetector, "forward", lambda *_: (torch.tensor([[[0.0, 0, 9, 9]]]), torch.zeros(1, 1)))
    config = configured(adapt="selftrain", steps=3)
    stage = SelfTrainDetector(untrained(config), pictures, lambda _: FRAME, config)
    stage.before_step(2)
    assert stage.losses(**stage.load(range(1)))["target"] == 0


def test_the_teacher_keeps_the_zoom_at_which_it_is_surest():
    teacher = Teacher(untrained(configured(adapt="selftrain")))
    teacher.mean.forward = lambda _, zoom: (None, torch.tensor([[1 - abs(zoom - 1.4)]]))
    teacher.focus(torch.zeros(2, 3, 48, 48))
    assert teacher.state_dict()["zoom"] == pytest.approx(2**0.5)


@pytest.mark.parametrize(("zoom", "sides"), [(2, [8, 20]), (0.5, [6, 8, 20])])
def test_after_a_close_look_the_teacher_adds_only_large_hands(zoom, sides):
    def look(_, at=1):
        boxes = [[0, 0, 20, 20], [24, 0, 30, 6]] if at == 1 else [[40, 40, 48, 48]]
        return torch.tensor([boxes]).float(), torch.full((1, len(boxes)), 0.9)

    teacher = Teacher(untrained(configured(adapt="selftrain")))
    teacher.mean.forward = look
    teacher.zoom.fill_(zoom)
    (boxes,) = teacher(torch.zeros(1, 3, 48, 48))
    assert sorted(filter(None, (boxes[:, 2] - boxes[:, 0]).tolist())) == sides


def test_between_lessons_the_sources_hands_take_the_targets_size(pictures, monkeypatch):
    monkeypatch.setattr(Teacher, "focus", lambda teacher, _: teacher.zoom.fill_(2))
    monkeypatch.setattr(Teacher, "forward", lambda *_: torch.zeros(1, 1, 4))
    config, seen = configured(adapt="selftrain", steps=6), []

    def record(scene, boxes):
        seen.append((scene.pictures.shape[2] / config.detector.size, (boxes[0][0, 3] - boxes[0][0, 1]).item()))
        return torch.ones(()), None

    stage = SelfTrainDetector(untrained(config), dict([*pictures.items()][:1]), lambda _: FRAME, config)
    stage.network[0].detection_loss = record
    for step in (3, 4, 5):
        stage.before_step(step)
        stage.losses(**stage.load(range(1)))
    assert seen == [(1, 16), (1, 16), (0.5, 8)]


def test_zoomed_boxes_are_in_the_pictures_own_pixels():
    detector, picture = untrained(configured(adapt=False)).eval(), torch.rand(1, 3, 48, 48)
    zoomed = detector(picture, 2)
    detector.scale *= 2
    torch.testing.assert_close(zoomed, detector(picture))
