import math
from itertools import combinations

import numpy as np
import pytest
import torch
from torchvision.ops import roi_align

from unite_sdk.methods.handcentric.clips import flipped
from unite_sdk.methods.handcentric.detector import union
from unite_sdk.methods.handcentric.layers import reverse_gradient
from unite_sdk.methods.handcentric.meaa import Luaa, Muca, focal_loss, uncertainty
from unite_sdk.methods.handcentric.ta3n import Outputs, Ta3n, attentive_entropy, domain_loss, frame_tuples
from unite_sdk.methods.handcentric.tsm import Tsm, pool_regions, shift
from unite_sdk.runtime.metrics import summarise_actions
from unite_sdk.video.snippets import segment_centres


def test_the_shift_moves_an_eighth_each_way_and_never_between_clips():
    shifted = shift(torch.arange(1.0, 7).view(6, 1, 1, 1).expand(6, 8, 1, 1), frames=3)[..., 0, 0]
    assert shifted.T[:3].tolist() == [[2, 3, 0, 5, 6, 0], [0, 1, 2, 0, 4, 5], [1, 2, 3, 4, 5, 6]]


def test_tsm_sees_order_and_its_flow_stem_is_the_unscaled_mean():
    streams = {}
    for modality in ("rgb", "flow"):
        torch.manual_seed(0)
        streams[modality] = Tsm("resnet18", modality).eval()
    torch.testing.assert_close(streams["flow"].first.weight[:, 7], streams["rgb"].first.weight.mean(dim=1))
    for name, parameter in streams["rgb"].named_parameters():
        parameter.data += name.endswith("bn2.weight")  # timm starts each branch at zero
    clip = torch.rand(1, 3, 3, 32, 32)
    assert not torch.allclose(streams["rgb"](clip).mean(dim=1), streams["rgb"](clip.flip(1)).mean(dim=1), atol=1e-3)


def test_the_whole_frame_as_the_region_gives_the_context():
    maps = torch.rand(1, 4, 8, 8)
    pooled = pool_regions(maps, torch.tensor([[[0, 0, 256, 256]]]), 8, 32)
    torch.testing.assert_close(pooled.mean(dim=(2, 3)), maps.mean(dim=(2, 3)))


def test_regions_are_pooled_as_torchvision_pools_them():
    maps, boxes = (
        torch.rand(2, 3, 5, 9),
        torch.tensor([[[0, 0, 144, 80], [7.5, 3, 40, 77]], [[90, 20, 95, 30], [1, 2, 3, 4]]]),
    )
    torch.testing.assert_close(pool_regions(maps, boxes, 7, 16), roi_align(maps, list(boxes), 7, 1 / 16, 2, True))


def test_the_union_of_hands_or_else_the_whole_frame():
    boxes = torch.tensor([[10.0, 20, 30, 40], [25, 5, 50, 35], [0, 0, 63, 63]]).expand(2, -1, -1)
    hands = torch.tensor([[True, True, False], [False] * 3])
    assert union(boxes, hands, 64).tolist() == [[10, 5, 50, 40], [0, 0, 64, 64]]


def test_a_flip_reverses_sideways_flow_only():
    assert flipped(np.full((1, 1, 1, 14), 10, np.uint8), True).ravel().tolist() == [10] * 3 + [245, 10] * 5 + [10]


def test_relation_tuples():
    assert frame_tuples(5, 3) == [(0, 1, 2), (0, 2, 4), (1, 2, 4)]
    assert frame_tuples(20, 2) == [(0, 1), (3, 14), (8, 12)]
    assert frame_tuples(20, 10)[1] == (0, 2, 4, 10, 12, 14, 15, 16, 18, 19)
    assert sum(len(frame_tuples(20, scale)) for scale in range(2, 21)) == 55
    assert frame_tuples(3, 2) == list(combinations(range(3), 2))


def test_frames_and_size_of_the_reports_ta3n():
    assert segment_centres(25, 5).tolist() == [2, 7, 12, 17, 22]
    assert segment_centres(3, 5).tolist() == [0, 1, 2, 2, 2]
    with torch.device("meta"):
        network = Ta3n(20, 4096, 1024, [97, 300], True)
    assert sum(p.numel() for relation in network.relations for p in relation.fuse.parameters()) == 54_792_960


def test_gradient_reversal():
    values = torch.tensor([1.0, 2.0], requires_grad=True)
    (reversed_values := reverse_gradient(values, 0.75)).sum().backward()
    assert (reversed_values.tolist(), values.grad.tolist()) == ([1, 2], [-0.75, -0.75])


def test_an_undecided_discriminator_weights_its_relation_by_two_minus_ln_2():
    network, features = Ta3n(3, 8, 8, [4], True).eval(), torch.rand(2, 3, 8)
    network(features).heads[0].sum().backward()
    assert network.relations[0].discriminator[2].weight.grad.any()
    for relation in network.relations:
        torch.nn.init.zeros_(relation.discriminator[2].weight), torch.nn.init.zeros_(relation.discriminator[2].bias)
    attended, network.adapts = network(features).heads[0], False
    torch.testing.assert_close(attended, (2 - math.log(2)) * network(features).heads[0])


def test_ta3n_losses():
    even = torch.zeros(3, 2)
    assert attentive_entropy(Outputs([torch.zeros(3, 4)], even, even, even)) == pytest.approx(
        (1 + math.log(2)) * math.log(4)
    )
    says_source = torch.tensor([math.log(3), 0]).expand(3, 5, 2)
    assert domain_loss(says_source, sources=2) == pytest.approx(-(2 * math.log(0.75) + math.log(0.25)) / 3)


def test_meaa():
    assert uncertainty(torch.tensor([0, 1 / math.e, 0.5, 1])).tolist() == pytest.approx([0, 0.531, 0.5, 0], abs=1e-3)
    assert focal_loss(torch.zeros(1, 2), 1) == pytest.approx(math.log(2) / 32)
    maps = torch.rand(2, 4, 6, 6, requires_grad=True)
    torch.testing.assert_close(Luaa(4, 8)(maps)[0], maps / 2, atol=1e-3, rtol=0)
    context, _ = (muca := Muca([4, 4, 4], 8))([maps] * 3)
    context.sum().backward()
    assert maps.grad is None
    torch.testing.assert_close(context[1:], muca([maps[1:]] * 3)[0])


def test_action_top_5_ranks_pairs_as_the_challenge_does():
    falling = np.array([0.5, 0.25, 0.125, 0.07, 0.04, 0.015])
    classes = {head: list("abcdef") for head in ("verb", "noun")}
    result = summarise_actions(np.tile(falling, (4, 2)), np.array([[0, 0], [0, 1], [4, 4], [5, 0]]), classes, 0)
    assert (result.verb, result.noun, result.action) == (
        {"top1": 50, "top5": 75},
        {"top1": 50, "top5": 100},
        {"top1": 25, "top5": 50},
    )
