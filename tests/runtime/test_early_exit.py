import numpy as np
import pytest

from unite_sdk import Predictor
from unite_sdk.runtime.early_exit import calibrate, score_views
from unite_sdk.video import views as views_module
from unite_sdk.video.identity import Video
from unite_sdk.video.views import Sampling, diverse_order, open_views

SAMPLING = Sampling(4, 16)


def noise(frames, height=16, width=32):
    return np.random.default_rng(0).integers(256, size=(frames, height, width, 3), dtype=np.uint8)


def by_brightness(views):
    share = views.mean(axis=(1, 2, 3, 4)) % 1
    return np.stack([share, 1 - share], axis=1)


def test_the_first_views_cover_every_clip_and_crop():
    order = diverse_order(SAMPLING)
    assert sorted(order) == SAMPLING.grid()
    assert order[0] == (1, 1)
    assert (len({crop for _, crop in order[:3]}), len({clip for clip, _ in order[:4]})) == (3, 4)


@pytest.mark.parametrize(
    ("frames", "width", "distinct"), [(40, 32, 12), (40, 16, 4), (12, 32, 9), (2, 32, 3), (1, 16, 1)]
)
def test_identical_views_run_once_and_the_mean_is_that_of_all_twelve(frames, width, distinct):
    views = open_views(noise(frames, width=width), SAMPLING)
    rows, computed = score_views(views, by_brightness, None)
    assert computed == distinct
    np.testing.assert_allclose(rows.mean(axis=0), by_brightness(views.cut(SAMPLING.grid())).mean(axis=0))


@pytest.mark.parametrize(("share", "expected"), [(0.99, 1), (0.7, 2), (0.56, 6), (0.5, 12)])
def test_views_stop_once_the_lead_is_enough(share, expected):
    def run(views):
        return np.tile([share, 1 - share], (len(views), 1))

    assert score_views(open_views(noise(40), SAMPLING), run, 0.7)[1] == expected


def test_calibration_waits_out_misleading_views():
    clear, misleading = np.tile([0.9, 0.1], (12, 1)), np.tile([0.8, 0.2], (12, 1))
    misleading[0] = 0.05, 0.95
    assert calibrate([clear] * 20, SAMPLING).lead == 0.5
    rule = calibrate([clear] * 15 + [misleading] * 5, SAMPLING)
    assert 0.9 <= rule.lead <= 0.95
    assert rule.agreement == 100


def test_a_clear_video_has_one_clip_decoded(finished_run, domains, monkeypatch):
    asked, isolated = [], views_module.isolated
    monkeypatch.setattr(views_module, "isolated", lambda *given: asked.append(given[3]) or isolated(*given))
    predictor = Predictor(finished_run, fast=True)
    answer = predictor.classifier.classify(Video(domains / "test/left/0.mp4"), fast=True)
    assert (answer.label, answer.views, asked) == ("left", 1, [[1]])
    assert predictor.manifest.early_exit.agreement >= 99
    assert predictor.evaluate(domains / "test").mean_views < 3 < predictor.evaluate(domains / "test", False).mean_views
