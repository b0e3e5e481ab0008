import math

import pytest
import torch
import torch.nn.functional as F

from unite_sdk.errors import UsageError
from unite_sdk.methods.unite.presets import resolve_config
from unite_sdk.methods.unite.stages import fusion
from unite_sdk.methods.unite.stages.descriptions import teacher_trust, telling_words
from unite_sdk.methods.unite.stages.selftrain import expected_shares


def opinions(labels, classes, margin, bias=0.0, seed=0):
    noise = torch.randn(len(labels), classes, generator=torch.Generator().manual_seed(seed))
    return (margin * F.one_hot(labels, classes) + noise + torch.as_tensor(bias)).softmax(dim=1)


def accuracy(probabilities, labels):
    return (probabilities.argmax(dim=1) == labels).float().mean().item()


def test_a_shared_taste_for_one_class_is_reduced():
    labels = torch.arange(400) % 4
    student, teacher = (opinions(labels, 4, 2, bias=[2.0, 0, 0, 0], seed=seed) for seed in (0, 1))
    assert accuracy(fusion.fuse(student, teacher, 1, None), labels) > accuracy(student * teacher, labels) + 0.1


def test_clear_videos_are_not_pushed_into_absent_classes():
    labels = torch.tensor([0] * 170 + [1] * 30)
    student, teacher = (opinions(labels, 5, 5, seed=seed) for seed in (0, 1))
    assert accuracy(fusion.fuse(student, teacher, 1, None), labels) > 0.98


def test_known_shares_are_met():
    labels, shares = torch.arange(300) % 3, torch.tensor([0.6, 0.4, 0.0])
    fused = fusion.fuse(opinions(labels, 3, 1), opinions(labels, 3, 1, seed=1), 1, shares)
    assert fused.mean(dim=0).tolist() == pytest.approx(shares.tolist(), abs=0.01)


def test_shares_are_read_by_name_and_must_cover_every_class():
    config = resolve_config("cpu", False, {"selftrain.class_shares": {"Run": 3, "jump": 1}})
    assert expected_shares(config, ["jump", "run"]).tolist() == [0.25, 0.75]
    with pytest.raises(UsageError, match="every class"):
        expected_shares(config, ["jump", "run", "sit"])


def test_an_untrusted_teacher_has_no_say():
    labels = torch.arange(100) % 2
    assert accuracy(fusion.fuse(opinions(labels, 2, 6), opinions(1 - labels, 2, 9), 0, None), labels) == 1


def test_neighbours_outvote_a_doubtful_video():
    labels = torch.arange(40) % 2
    embeddings = F.one_hot(labels, 8) + 0.05 * torch.randn(40, 8, generator=torch.Generator().manual_seed(0))
    probabilities = 0.1 + 0.8 * F.one_hot(labels)
    probabilities[0] = torch.tensor([0.4, 0.6])
    assert fusion.among_neighbours(probabilities, embeddings)[0].tolist() == pytest.approx([0.65, 0.35])


def test_a_hard_class_keeps_its_share_of_the_selection():
    first = torch.tensor([0.99, 0.98, 0.97, 0.45, 0.4, 0.3])
    labels = fusion.most_confident(torch.stack([first, 1 - first], dim=1), share=0.5)
    assert labels.selected.tolist() == [True, True, False, False, True, True]


def test_trust_is_the_factor_that_calibrates_the_teacher():
    logits = torch.tensor([[2 * math.log(3), 0.0]] * 4)
    assert teacher_trust(logits, torch.tensor([0, 0, 0, 1])) == pytest.approx(0.5)
    assert teacher_trust(logits, torch.tensor([0, 0, 1, 1])) == 0


def test_telling_words_are_those_that_follow_the_class():
    labels = torch.arange(40) % 2
    similarities = 0.01 * torch.randn(40, 100, generator=torch.Generator().manual_seed(0))
    similarities[:, 90:] += 0.3  # like everything, so telling of nothing
    similarities[labels == 0, :6] += 0.03
    similarities[labels == 1, 6:12] += 0.03
    assert telling_words(similarities, labels, 2).sort().values.tolist() == [list(range(6)), list(range(6, 12))]


def test_a_teacher_that_cannot_see_the_action_is_discounted_and_the_users_prompts_are_kept(make_job):
    descriptions = make_job({"describe_classes": True, "prompts.left": "to the left"}).descriptions
    assert descriptions.prompts[0] == ("to the left",)
    assert descriptions.trust < 0.5
