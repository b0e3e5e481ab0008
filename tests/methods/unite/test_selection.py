import torch
import torch.nn.functional as F

from unite_sdk.methods.unite.stages.scoring import StudentScores
from unite_sdk.methods.unite.stages.selection import select

LABELS = torch.arange(200) % 4


def scores(predicted=LABELS, source_errors=0):
    return StudentScores(F.one_hot(predicted, 4).float(), torch.zeros(200, 2), torch.arange(40) >= source_errors)


def changed(count):
    return torch.cat([(LABELS[:count] + 1) % 4, LABELS[count:]])


def test_the_last_model_is_kept_when_nothing_speaks_against_it():
    assert select({"a": scores(), "b": scores(), "c": scores(changed(2), source_errors=2)}, True).kept == "c"


def test_a_model_that_drifted_from_the_ensemble_is_passed_over():
    assert select({"a": scores(), "b": scores(), "c": scores(changed(60))}, True).kept == "b"


def test_steady_change_is_not_mistaken_for_drift():
    assert select({str(step): scores(changed(15 * step)) for step in range(5)}, True).kept == "4"


def test_collapse_is_rejected_even_when_it_is_the_majority():
    selection = select({"a": scores(), "b": scores(LABELS % 2), "c": scores(LABELS % 2)}, True)
    assert selection.kept == "a"
    assert "collapsed" in selection.reason


def test_forgetting_the_source_is_rejected():
    selection = select({"a": scores(), "b": scores(source_errors=12)}, True)
    assert selection.kept == "a"
    assert "held-out source" in selection.reason


def test_a_loss_that_chance_explains_is_no_veto():
    kept = [select({"a": scores(), "b": scores(source_errors=lost)}, True).kept for lost in (5, 6)]
    assert kept == ["b", "a"]  # p = 2/32 and 2/64


def test_without_selection_the_last_model_is_kept():
    assert select({"a": scores(), "b": scores(LABELS * 0)}, False).kept == "b"


def test_a_model_that_stopped_predicting_a_class_is_rejected():
    rare = torch.cat([torch.full((5,), 3), LABELS[5:] % 3])
    selection = select({"a": scores(rare), "b": scores(rare % 3)}, True)
    assert (selection.kept, "stopped predicting a class" in selection.reason) == ("a", True)


def test_a_swing_in_shares_is_rejected_even_when_later_candidates_agree():
    even, swung = LABELS % 2, torch.where(torch.arange(200) < 110, 0, LABELS % 2)
    selection = select({"a": scores(even), "b": scores(swung), "c": scores(swung)}, True)
    assert (selection.kept, "shares swung" in selection.reason) == ("a", True)
    towards_known = select(
        {"a": scores(even), "b": scores(swung), "c": scores(swung)}, True, torch.tensor([0.8, 0.2, 0, 0])
    )
    assert towards_known.kept == "c"
