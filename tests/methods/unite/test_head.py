"""The head that is fitted on frozen features, on made-up features whose truth is known."""

import pytest
import torch
import torch.nn.functional as F

from unite_sdk.methods.unite.stages.head import as_far_as_right, fit_head, ridge
from unite_sdk.models.families.clip import ClipStudent
from unite_sdk.models.vit import Architecture

SIZES = {"width": 16, "depth": 1, "heads": 1, "mlp_width": 16, "embed_width": 8, "patch": 32, "size": 32}
EVEN = torch.arange(200) % 4


def features(labels, camera=0.0, seed=0):
    """Three views. The camera makes everything look a little like class 0."""
    noise = 0.2 * torch.randn(len(labels), 3, 48, generator=torch.Generator().manual_seed(seed))
    return noise + F.one_hot(labels, 48)[:, None] + camera * F.one_hot(torch.tensor(0), 48)


def fitted(target, shares=None):
    student = ClipStudent(Architecture(form="clip", frames=4, trend=True, **SIZES), 4).to_empty(device="cpu")
    fit_head(student, features(EVEN), EVEN, target, None, shares)
    return student


def accuracy(student, rows, labels, **domain):
    return (student.classify(rows, **domain).softmax(dim=2).mean(dim=1).argmax(dim=1) == labels).float().mean()


def test_what_the_camera_adds_is_taken_out():
    target = features(EVEN, camera=0.85, seed=1)
    student = fitted(target)
    assert accuracy(student, target, EVEN) > 0.98
    assert accuracy(student, target, EVEN, from_source=True) < 0.9


@pytest.mark.parametrize("counts", [(5, 180, 5, 5), (0, 100, 0, 0), (0, 0, 1, 0), (0, 60, 60, 0)])
def test_a_common_class_is_not_taken_for_the_camera(counts):
    labels = torch.arange(4).repeat_interleave(torch.tensor(counts))
    target = features(labels, camera=0.2, seed=1)
    assert accuracy(fitted(target), target, labels) > 0.95


def test_known_shares_tell_a_strong_camera_from_a_common_class():
    target = features(EVEN, camera=2, seed=1)
    assert accuracy(fitted(target, torch.full((4,), 0.25)), target, EVEN) > 0.98


def test_a_rare_source_class_counts_as_much_as_a_common_one():
    labels = torch.tensor([0] * 98 + [1] * 2)
    rows = (2.0 * labels - 1).view(-1, 1, 1).expand(-1, 1, 2).clone()
    rows[..., 1] = 1
    assert ridge(rows, labels, 0.01).flatten().tolist() == pytest.approx([-0.5, 0, 0.5, 0], abs=1e-3)


def test_prompts_count_as_far_as_they_are_right_on_the_source():
    rows, right = features(EVEN) - features(EVEN).mean(dim=(0, 1)), torch.eye(4, 48)
    assert as_far_as_right(right, rows, EVEN).norm() > 1
    assert as_far_as_right(right.roll(10, dims=1), rows, EVEN).norm() < 0.2
    assert not as_far_as_right(-right, rows, EVEN).any()
