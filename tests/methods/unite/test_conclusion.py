from pathlib import Path

import numpy as np
import pytest
import torch

from unite_sdk.methods.unite.report.accuracy import _source_only
from unite_sdk.methods.unite.report.cameras import warning
from unite_sdk.methods.unite.report.cautions import cautions
from unite_sdk.methods.unite.report.conclusion import conclude
from unite_sdk.methods.unite.report.scores import Answers, Scores, Seen
from unite_sdk.video.identity import Video

CLASSES = ["normal", "fall", "fight"]
EVEN = np.arange(100) % 2
SKEWED = (np.arange(100) >= 95).astype(int)
NORMAL = np.zeros(100, int)


def wrong(count, labels=EVEN):
    return np.where(np.arange(len(labels)) < count, 1 - labels, labels)


def scored(labels=EVEN, seen=None, kept_as=None, **predicted):
    predicted.setdefault("zero_shot", 1 - labels)
    rows = {name: np.eye(3)[answers] for name, answers in predicted.items()}
    videos = [Video(Path(f"{number}.mp4")) for number in range(len(labels))]
    return Scores.of(Answers(CLASSES, videos, labels, seen or [Seen.NEVER] * len(labels), rows, kept_as, {}, 1))


@pytest.mark.parametrize(
    ("run", "outcome", "words"),
    [
        ({"adapted": wrong(10), "source_only": wrong(16)}, "helped", "Ship it if 84% to 96% right"),
        ({"adapted": wrong(10), "source_only": wrong(15)}, "no_difference", "85.0%, a gap that could be chance"),
        ({"adapted": wrong(16), "source_only": wrong(10)}, "worse", "Adapting made the model worse. Do not ship"),
        ({"adapted": wrong(16), "source_only": wrong(40), "quick": wrong(10)}, "worse", "RUN --candidate quick`"),
        ({"adapted": wrong(16), "finetuned": wrong(10)}, "worse", "RUN --candidate finetune`"),
        ({"adapted": wrong(16), "source_only": wrong(40), "zero_shot": EVEN}, "worse", "worse than zero-shot CLIP"),
        ({"adapted": wrong(16), "start": wrong(10)}, "worse", "Keep the earlier model"),
        ({"adapted": wrong(10), "start": wrong(10)}, "no_difference", "no reason to replace the earlier model"),
        ({"adapted": EVEN, "finetuned": EVEN, "kept_as": "finetuned"}, "helped", "Zero-shot CLIP gets 0.0%"),
        ({"adapted": wrong(46), "source_only": wrong(80)}, "useless", "Do not ship"),
        ({"adapted": NORMAL, "source_only": NORMAL, "quick": wrong(10)}, "worse", "--candidate quick"),
        ({"adapted": wrong(80), "source_only": NORMAL, "quick": NORMAL}, "useless", "Do not ship"),
        ({"labels": SKEWED, "adapted": NORMAL, "source_only": wrong(50, SKEWED)}, "useless", 'answering "normal"'),
        ({"labels": SKEWED, "adapted": wrong(3, SKEWED), "source_only": wrong(50, SKEWED)}, "helped", "gets 95.0%"),
        ({"labels": SKEWED, "adapted": wrong(20, SKEWED), "source_only": NORMAL}, "mixed", "hurt others"),
        ({"labels": EVEN[:4], "adapted": EVEN[:4], "source_only": NORMAL[:4]}, "no_difference", "70% to 100%"),
        ({"labels": NORMAL, "adapted": NORMAL}, "unverified", "all of one class"),
        ({"adapted": EVEN, "seen": [Seen.LABELLED] * 100}, "unverified", "trained on every test video"),
    ],
)
def test_the_conclusion(run, outcome, words):
    conclusion = conclude(scored(**run), "RUN")
    assert conclusion.outcome == outcome
    assert words in str(conclusion)


def test_without_test_videos_nothing_is_claimed():
    conclusion = conclude(None, "RUN")
    assert (conclusion.outcome, "`unite label RUN --random`" in conclusion.advice) == ("unverified", True)


def test_videos_that_training_saw_do_not_flatter_the_model():
    seen = [Seen.NEVER] * 40 + [Seen.UNLABELLED] * 50 + [Seen.LABELLED] * 10
    scores = scored(seen=seen, adapted=wrong(8), source_only=np.where(np.arange(100) < 40, wrong(8), 2))
    conclusion = conclude(scores, "RUN")
    assert conclusion.outcome == "no_difference"
    assert "80.0% of 40 videos right" in conclusion.evidence
    assert "Counted apart, it gets 100.0% of the 50 that it adapted to" in conclusion.evidence


def test_a_few_unseen_videos_are_joined_by_the_unlabelled_and_still_given_apart():
    scores = scored(seen=[Seen.NEVER] * 10 + [Seen.UNLABELLED] * 80 + [Seen.LABELLED] * 10, adapted=wrong(9))
    assert (scores.videos, scores.top1) == (90, 90)
    assert "10.0% of the 10 that this run never saw" in conclude(scores, "RUN").evidence


def cautions_about(scores, shares, background=None):
    facts = {"export_error": None, "cameras": {}, "unreadable": {}, "false_alarms_verdict": "", "classes": CLASSES}
    facts |= {"videos": {"target": 100}, "class_shares": {"after": dict(zip(CLASSES, shares, strict=True))}}
    return " ".join(cautions(facts, scores, background))


def test_the_worst_class_and_the_untested_are_named():
    said = cautions_about(scored(SKEWED, adapted=NORMAL), [100, 0, 0])
    assert 'The worst class is "fall": 0 of 5 right, and most often taken for "normal".' in said
    assert 'No test video shows "fight"' in said


def test_without_test_videos_lopsided_answers_are_named():
    assert 'calls 95% of the target "normal"' in cautions_about(None, [95, 5, 0])
    assert cautions_about(None, [95, 5, 0], "normal").strip() == 'On the target it never answers "fight".'


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"confidence": 71, "right": 7}, None),
        ({"confidence": 69}, "well behind the others"),
        ({"confidence": 10, "videos": 4}, None),
        ({"right": 4}, "less accurate than the others"),
        ({"unreadable": 21}, "mostly unreadable"),
    ],
)
def test_one_of_two_cameras_can_fail(changes, expected):
    sound = {"videos": 20, "unreadable": 0, "tested": 10, "right": 9, "confidence": 90, "teacher_agreement": 80}
    assert warning(sound | changes, [sound]) == expected


def test_the_baseline_owes_nothing_to_the_target_or_its_labels(make_job):
    job = make_job()
    plain = _source_only(job)
    assert torch.equal(plain.trend.centre, plain.trend.source_centre)
    assert not torch.equal(plain.trend.centre, job.networks.student.trend.centre)
    job.data.given[0] = 1
    with torch.no_grad():
        job.networks.student.head.weight.neg_()  # as labels might
    job.checkpoints.save("quick")
    torch.testing.assert_close(_source_only(job).state_dict(), plain.state_dict())
