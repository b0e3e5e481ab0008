import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from unite_sdk.errors import UsageError
from unite_sdk.methods.unite.presets import resolve_config
from unite_sdk.methods.unite.stages import fusion
from unite_sdk.methods.unite.stages.flow import describe_flow
from unite_sdk.methods.unite.stages.rejection import expected_shares
from unite_sdk.methods.unite.stages.scoring import teacher_trust


def opinions(labels, classes, margin, bias=0.0, seed=0):
    noise = torch.randn(len(labels), classes, generator=torch.Generator().manual_seed(seed))
    return (margin * F.one_hot(labels, classes) + noise + torch.as_tensor(bias)).softmax(dim=1)


def accuracy(probabilities, labels):
    return (probabilities.argmax(dim=1) == labels).float().mean().item()


def fused_with(student, teacher):
    return fusion.fuse(student, teacher.log(), fusion.predicted_shares(student))


def test_a_biased_teacher_helps_and_does_not_move_the_shares():
    labels = torch.arange(400) % 2
    student, teacher = opinions(labels, 2, 1.5), opinions(labels, 2, 1.5, bias=[3.0, 0], seed=1)
    fused = fused_with(student, teacher)
    assert accuracy(fused, labels) > max(accuracy(student, labels), accuracy(student * teacher, labels)) + 0.03
    assert fusion.predicted_shares(fused)[0] == pytest.approx(0.5, abs=0.05)


def test_clear_videos_are_not_pushed_into_absent_classes():
    labels = torch.tensor([0] * 170 + [1] * 30)
    student, teacher = opinions(labels, 5, 5), opinions(labels, 5, 2, bias=[0, 0, 6.0, 0, 0], seed=1)
    assert accuracy(fused_with(student, teacher), labels) > 0.98


def test_known_shares_are_met():
    labels, shares = torch.arange(300) % 3, torch.tensor([0.6, 0.4, 0.0])
    fused = fusion.fuse(opinions(labels, 3, 1), opinions(labels, 3, 1, seed=1).log(), shares)
    assert fused.mean(dim=0).tolist() == pytest.approx(shares.tolist(), abs=0.01)


def test_shares_are_read_by_name_and_must_cover_every_class():
    config = resolve_config("cpu", False, {"selftrain.class_shares": {"Run": 3, "jump": 1}})
    assert expected_shares(config, ["jump", "run"]).tolist() == [0.25, 0.75]
    with pytest.raises(UsageError, match="every class"):
        expected_shares(config, ["jump", "run", "sit"])


def test_a_hard_class_keeps_its_share_of_the_selection():
    first = torch.tensor([0.99, 0.98, 0.97, 0.45, 0.4, 0.3])
    labels = fusion.most_confident(torch.stack([first, 1 - first], dim=1), share=0.5)
    assert labels.selected.tolist() == [True, True, False, False, True, True]


def test_trust_is_the_factor_that_calibrates_the_teacher():
    logits = torch.tensor([[2 * math.log(3), 0.0]] * 4)
    assert teacher_trust(logits, torch.tensor([0, 0, 0, 1])) == pytest.approx(0.5)
    assert teacher_trust(logits, torch.tensor([0, 0, 1, 1])) == 0


def test_flow_tells_directions_apart_in_any_light_and_ignores_a_pan():
    rng = np.random.default_rng(0)
    scene, actor = (rng.integers(0, 255, (side, side, 3), np.uint8).repeat(6, 0).repeat(6, 1) for side in (24, 5))

    def clip(step, pan=0):
        frames = np.stack([scene[:96, pan * time : pan * time + 96] for time in range(17)])
        for time, frame in enumerate(frames):
            left = 33 + step * (time - 8)
            frame[30:60, left : left + 30] = actor
        return frames

    right, left = describe_flow(clip(2)), describe_flow(clip(-2))
    for changed in (clip(2) // 8, clip(2, pan=1)):
        assert describe_flow(changed).dist(right) < right.dist(left) / 3
