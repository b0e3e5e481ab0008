import numpy as np
import pytest

from unite_sdk.methods.unite.differences import Measures, compare, conclusion, look_of

CLIPS = np.random.default_rng(0).integers(40, 200, (6, 4, 16, 16, 3)).astype(np.uint8)


def measured(clips=CLIPS, seconds=(2,), actor=0.5):
    return Measures(list(seconds), list(map(look_of, clips)), [actor])


def what_matters(source, target, normalises_exposure=True):
    return {name: each.reason for name, each in compare(source, target, normalises_exposure).items() if each.matters}


def test_darkness_matters_only_to_a_network_that_sees_it():
    dark = measured(CLIPS // 3)
    assert what_matters(measured(), dark) == {}
    assert compare(measured(), dark, True)["brightness"].reason == "exposure is evened out"
    assert what_matters(measured(), dark, normalises_exposure=False)["brightness"] == "a darker picture"


def test_the_conclusion_names_what_matters():
    target = measured(CLIPS[..., :1].repeat(3, axis=-1), seconds=[6], actor=0.2)
    assert "has longer clips, less colour and smaller actors." in conclusion(compare(measured(), target, True))
    assert conclusion(compare(measured(), measured(), True)).startswith("No difference")
    assert conclusion(compare(measured(), Measures([], [], []), True)) == "There are no readable videos to compare."


def test_a_shaking_camera_is_not_taken_for_large_actors():
    assert what_matters(measured(actor=0.38), measured(actor=0.96)) == {}
    assert what_matters(measured(actor=0.38), measured(actor=0.8)) == {"actor_size": "larger actors"}


@pytest.mark.parametrize(
    ("source", "target", "matters"),
    [([2, 2, 2], [2.2], False), ([1, 2, 8], [4], False), ([2, 2, 2], [4], True), ([2, 2, 2], [1], True)],
)
def test_a_difference_must_be_large_and_beyond_the_sources_own_variety(source, target, matters):
    assert bool(what_matters(measured(seconds=source), measured(seconds=target))) == matters
