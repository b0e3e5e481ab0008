"""The paper's equations, against values worked out by hand."""

import math

import pytest
import torch

from unite_sdk.methods.unite.stages.distill import alignment_loss
from unite_sdk.methods.unite.stages.finetune import Finetune
from unite_sdk.methods.unite.stages.pseudolabels import PseudoLabels, match_or_conf, with_consistency
from unite_sdk.methods.unite.stages.selftrain import SelfTrain, target_loss
from unite_sdk.models.masks import deal_visible, sample_visible, visible_count

# With gamma 0.5: agreeing; only the student sure; only the teacher; both; neither; the student exactly at gamma.
STUDENT = torch.tensor(
    [[0.4, 0.3, 0.3], [0.8, 0.1, 0.1], [0.4, 0.3, 0.3], [0.8, 0.1, 0.1], [0.4, 0.3, 0.3], [0.5, 0.3, 0.2]]
)
TEACHER = torch.tensor(
    [[0.4, 0.3, 0.3], [0.3, 0.4, 0.3], [0.1, 0.1, 0.8], [0.1, 0.8, 0.1], [0.3, 0.4, 0.3], [0.3, 0.4, 0.3]]
)


def as_equation_3(labels):
    return torch.where(labels.selected, labels.classes, -1).tolist()


def test_stage_1_loss_is_two_minus_twice_the_cosine():
    student = torch.tensor([[1.0, 0], [1, 0], [1, 0], [1, 0]])
    teacher = torch.tensor([[1.0, 0], [0, 1], [-1, 0], [0.6, 0.8]])
    assert alignment_loss(student, teacher).item() == pytest.approx((0 + 2 + 4 + 0.8) / 4)


def test_equation_1(make_job):
    job = make_job({"student": {"motion": False, "trend": False}})
    job.networks.student.head.weight.data.zero_()
    job.networks.student.head.bias.data = torch.tensor([0, math.log(3) / 100])  # probabilities 1/4 and 3/4
    stage = Finetune(job)
    assert stage.losses(**stage.load(range(4)))["loss"].item() == pytest.approx((math.log(4) + math.log(4 / 3)) / 2)


def test_equations_3_to_5():
    labels = match_or_conf(STUDENT, TEACHER, gamma=0.5)
    assert as_equation_3(labels) == [0, 0, 2, -1, -1, -1]
    assert labels.confidence.tolist() == pytest.approx([0.4, 0.8, 0.4, 0.8, 0.4, 0.5])


def test_with_few_classes_the_papers_gamma_means_plain_agreement():
    assert as_equation_3(match_or_conf(STUDENT, TEACHER, gamma=0.1)) == [0, -1, -1, -1, -1, -1]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("cons", [-1, 0, 0, -1, 0, -1]),
        ("cons_or_conf", [-1, 0, 0, 0, 0, -1]),
        ("cons_and_conf", [-1, 0, -1, -1, -1, -1]),
        ("match_and_cons_or_conf", [-1, 0, 2, -1, -1, -1]),
    ],
)
def test_table_7(rule, expected):
    consistent = torch.tensor([False, True, True, False, True, False])
    assert as_equation_3(with_consistency(rule, STUDENT, TEACHER, consistent, gamma=0.5, threshold=0.5)) == expected


def test_equation_6_divides_by_the_whole_batch():
    logits = torch.tensor([[0.5, 0.5], [0.25, 0.75], [0.9, 0.1]]).log()
    labels = PseudoLabels(torch.tensor([0, 0, 1]), torch.tensor([True, True, False]), torch.tensor([0.8, 0.5, 1]))
    assert target_loss(logits, labels).item() == pytest.approx((0.8 * math.log(2) + 0.5 * math.log(4)) / 3)


def test_equation_6_adds_the_source_loss_to_lambda_times_the_target_loss(make_job):
    job = make_job(
        {
            "selftrain": {"rule": "cons", "target_weight": 2, "source_share": 1},
            "student": {"motion": False, "trend": False},
        }
    )
    job.networks.student.head.weight.data.zero_()
    job.networks.student.head.bias.data = torch.tensor([0, math.log(3) / 100])
    stage = SelfTrain(job)
    expected = (math.log(4) + math.log(4 / 3)) / 2 + 2 * 0.75 * math.log(4 / 3)
    assert stage.losses(**stage.load(range(4)))["loss"].item() == pytest.approx(expected)


def test_forty_of_196_patches_stay_visible():
    assert visible_count(196, 0.8) == 40


def test_masks_are_drawn_without_replacement_in_proportion_to_attention():
    draws = torch.rand(1, 40_000, 3, generator=torch.Generator().manual_seed(0))
    visible = sample_visible(torch.tensor([0.5, 0.3, 0.2]), draws, mask_ratio=0.34)
    assert (visible[..., 0] < visible[..., 1]).all()
    hidden = (3 - visible.sum(dim=-1)).flatten().bincount() / 40_000
    last_drawn = [
        0.3 * 0.2 / 0.7 + 0.2 * 0.3 / 0.8,
        0.5 * 0.2 / 0.5 + 0.2 * 0.5 / 0.8,
        0.5 * 0.3 / 0.5 + 0.3 * 0.5 / 0.7,
    ]
    assert hidden.tolist() == pytest.approx(last_drawn, abs=0.01)


def test_consistency_masks_are_dealt_by_rank():
    first, second = deal_visible(torch.tensor([[[0.1, 0.6, 0.3, 0.5, 0.0, 0.4]]]), mask_ratio=0.7)
    assert (first.tolist(), second.tolist()) == ([[[1, 5]]], [[[2, 3]]])
