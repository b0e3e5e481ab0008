import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import footage
import tiny
from unite_sdk import Adapter, Predictor
from unite_sdk.data.cache import FrameCache
from unite_sdk.errors import UniteError, UsageError
from unite_sdk.methods.unite.config import FootageSettings
from unite_sdk.methods.unite.dataset import Listing
from unite_sdk.methods.unite.negatives import Negatives
from unite_sdk.methods.unite.stages.gate import Evidence, fit_gate
from unite_sdk.methods.unite.stages.head import fit_head
from unite_sdk.methods.unite.stages.rejection import class_thresholds
from unite_sdk.models.families import FAMILIES
from unite_sdk.models.vit import Architecture
from unite_sdk.video.encode import write_video
from unite_sdk.video.identity import Video
from unite_sdk.video.recordings import Windowing

WIDTH = 48
AXES = torch.eye(WIDTH)
WALKING, GLOVES, SOURCE, TARGET, OTHER_CAMERA = AXES[2:7]  # the first two are the actions
LABELS = torch.arange(60) % 2


def clips(looks, camera, change=0.3):
    """Features `[N, 1, F]` whose mean frames show `looks` `[N, D]`, and that change at random."""
    means = 0.3 * looks + 0.4 * camera + 0.01 * torch.randn_like(looks)
    return torch.cat([means, change * F.normalize(torch.randn(len(looks), 2 * WIDTH))], dim=1)[:, None]


def actions(camera, **options):
    return clips(AXES[LABELS], camera, **options)


def lookalikes(camera):
    """They look like either action, with something on top that no sentence names."""
    return clips(AXES[LABELS] + GLOVES, camera)


def fitted(target, negatives=None, are_windows=False):
    """Gives the share of some features that pass the gate."""
    shape = {"depth": 1, "heads": 1, "mlp_width": 1, "embed_width": 1, "patch": 16, "frames": 4, "size": 32}
    student = FAMILIES["clip"](Architecture(form="clip", width=WIDTH, trend=True, **shape), 2)
    student.head = torch.nn.Linear(3 * WIDTH, 2)
    source, prompts, everyday = actions(SOURCE), AXES[:2], WALKING[None]
    fit_head(student, source, LABELS, target, prompts, None)
    is_window = torch.full((len(target),), are_windows)
    evidence = Evidence(student, source, LABELS, [], target, is_window, negatives, prompts, everyday)
    gate = fit_gate(evidence, target.mean(dim=1))
    return lambda features: (gate.read(features[:, 0], student.trend) > 0.5).float().mean().item()


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_everyday_scenes_and_still_poses_are_none_of_these():
    passed = fitted(actions(TARGET))
    assert passed(actions(TARGET)) > 0.9
    assert passed(clips(AXES[LABELS] + WALKING, TARGET)) == 0
    assert passed(actions(TARGET, change=0.005)) == 0


def test_recordings_of_mostly_passers_by_do_not_set_the_level():
    passers_by = torch.cat([clips(AXES[LABELS] + WALKING, TARGET) for _ in range(5)])
    passed = fitted(torch.cat([passers_by, actions(TARGET)]), are_windows=True)
    assert passed(passers_by) < 0.05
    assert passed(actions(TARGET)) > 0.9


def test_negatives_from_the_targets_camera_stop_their_like():
    negatives = torch.cat([lookalikes(TARGET)[:20], clips(F.normalize(torch.randn(180, WIDTH)), TARGET)])
    assert fitted(actions(TARGET))(lookalikes(TARGET)) > 0.9
    passed = fitted(actions(TARGET), negatives)
    assert passed(lookalikes(TARGET)) < 0.1
    assert passed(actions(TARGET)) > 0.9


def test_negatives_do_not_blind_their_camera():
    camera = TARGET + 0.4 * OTHER_CAMERA
    negatives = clips(0.5 * AXES[LABELS], camera)
    assert fitted(actions(TARGET), negatives)(actions(camera)) > 0.9


def test_every_class_gets_a_threshold():
    thresholds = class_thresholds(torch.tensor([[0.5, 0.3, 0.2]]), ["seen", "unseen", "never"])
    assert thresholds == {"seen": 0.5, "unseen": 0.667, "never": 0.667}


@pytest.mark.parametrize(
    ("classes", "settings", "expected"),
    [
        (["fighting", "not_fighting"], {}, [1]),
        (["Normal", "fall", "other"], {}, [0, 2]),
        (["nodding", "notching"], {}, []),
        (["normal", "other"], {}, []),
        (["helmet", "no_helmet"], {"background": "helmet"}, [0]),
        (["helmet", "no_helmet"], {"find_background": False}, []),
    ],
)
def test_a_class_that_names_no_action_is_the_background(classes, settings, expected):
    assert Listing(classes, {}, [], [], []).backgrounds(FootageSettings(**settings)) == expected


def test_the_end_of_a_recording_is_held_out(recording):
    path, events = recording
    negatives = Negatives.cut([Video(path)], FrameCache(8, 32, 1), Windowing(0.48, 4, 12, 1), limit=400)
    (held_out,) = negatives.held_out
    assert held_out.start == pytest.approx(0.8 * 14.72, abs=0.05)
    assert max(window.video.end for window in negatives.windows) <= held_out.start
    for start, end, _ in events[:3]:
        assert any(window.video.start < (start + end) / 2 < window.video.end for window in negatives.windows)


def write_passer_by(path, seed):
    """It slides as the actions do, and upwards too."""
    frames = footage.sliding_square(seed % 2, np.random.default_rng(seed), dark=True)
    write_video(path, np.stack([np.roll(frame, 12 - 2 * number, axis=0) for number, frame in enumerate(frames)]))


def test_adapting_with_negatives(domains, finished_run, tiny_clip, tmp_path):
    for seed in range(26):
        write_passer_by(tmp_path / f"{'negatives' if seed < 20 else 'unseen'}/{seed}.mp4", seed)
    places = domains / "source", domains / "target", tmp_path / "run"
    options = {"quick": True, "settings": tiny.settings(tiny_clip), "device": "cpu"}
    run = Adapter(*places, negatives=tmp_path / "negatives", **options).fit()
    predictor = Predictor(run, "onnx")
    assert predictor.false_alarms(tmp_path / "unseen").alarms <= 2  # all six, without the negatives
    assert predictor.false_alarms(domains / "test").alarms >= 11

    alarms = run.report["false_alarms"]
    assert (run.report["negative_windows"], alarms["videos"]) == (16, 4)
    assert alarms["per_hour"] == pytest.approx(alarms["alarms"] * 3600 / (4 * 12 / 25))
    assert "did not learn from that part" in (run.path / "report.html").read_text()
    assert json.loads((finished_run / "report.json").read_text())["false_alarms"] is None
    assert "False alarms were not measured" in (finished_run / "report.html").read_text()

    clip = tmp_path / "unseen/20.mp4"
    answers = [Predictor(run, backend).predict(clip) for backend in ("onnx", "torch")]
    assert [answer.none_of_these for answer in answers] == [True, True]
    assert answers[0].measures["action"] == pytest.approx(answers[1].measures["action"], abs=1e-3)
    assert sum(answers[0].probabilities.values()) == pytest.approx(1)

    with pytest.raises(UniteError, match="other videos"):
        Adapter(*places, **options).fit()
    with pytest.raises(UsageError, match="none_of_these"):
        Adapter(*places, negatives=tmp_path / "negatives", settings={"none_of_these": False})
