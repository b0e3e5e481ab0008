from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps
from torchvision.transforms.v2.functional import adjust_sharpness

from unite_sdk.data.crops import multi_scale_crop
from unite_sdk.data.loader import Stream
from unite_sdk.data.order import BalancedOrder, Order
from unite_sdk.data.randaugment import OPERATIONS
from unite_sdk.data.settings import Augmentation
from unite_sdk.methods.unite.presets import PRESETS
from unite_sdk.models.student import as_clips
from unite_sdk.video.views import Sampling, open_views

EVERYTHING = Augmentation(crop="random", flip=True, operations=6, harsh=True, erase=0.5)


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("autocontrast", ImageOps.autocontrast),
        ("equalise", ImageOps.equalize),
        ("invert", ImageOps.invert),
        ("posterise", lambda picture: ImageOps.posterize(picture, 2)),
        ("solarise", lambda picture: ImageOps.solarize(picture, 128)),
        ("colour", lambda picture: ImageEnhance.Color(picture).enhance(1.45)),
        ("contrast", lambda picture: ImageEnhance.Contrast(picture).enhance(1.45)),
        ("brightness", lambda picture: ImageEnhance.Brightness(picture).enhance(1.45)),
        ("sharpness", lambda picture: ImageEnhance.Sharpness(picture).enhance(1.45)),
    ],
)
def test_operations_match_pillow(name, reference):
    pixels = np.random.default_rng(0).integers(30, 200, (40, 40, 3), dtype=np.uint8)
    result = OPERATIONS[name](as_clips(torch.tensor(pixels)[None, None]), torch.full((1, 1, 1, 1, 1), 0.5))
    assert (
        np.abs(255 * result[0, 0].permute(1, 2, 0).numpy() - np.asarray(reference(Image.fromarray(pixels)))).max() < 2
    )


def test_translation_moves_by_the_stated_share():
    clips = torch.zeros(1, 1, 3, 20, 20)
    clips[..., 15] = 1
    assert OPERATIONS["translate_x"](clips, torch.ones(1, 1, 1, 1, 1))[0, 0, 0, 10].argmax() == 15 - 9


def test_multi_scale_crops_use_ten_shapes_and_thirteen_places():
    rng = np.random.default_rng(0)
    boxes = {multi_scale_crop(rng, 400, 200) for _ in range(3000)}
    assert len({box[2:] for box in boxes}) == 10
    assert len([box for box in boxes if box[2:] == (150, 150)]) == 13


def test_a_clip_does_not_depend_on_its_batch(make_job):
    stream = Stream(make_job().domains.source, "test", EVERYTHING)
    together = stream.load(range(16)).clips()
    alone = torch.cat([stream.load(range(position, position + 1)).clips() for position in range(16)])
    torch.testing.assert_close(together, alone, atol=1e-4, rtol=0)
    assert 0 <= together.min() < together.max() <= 1.001


def test_every_frame_of_a_clip_gets_the_same_draw(make_job):
    batch = Stream(make_job().domains.source, "test", EVERYTHING.model_copy(update={"erase": 0})).load(range(16))
    clips = replace(batch, pixels=batch.pixels[:, :1].expand_as(batch.pixels)).clips()
    torch.testing.assert_close(clips, clips[:, :1].expand_as(clips))


def test_erasing_changes_only_its_box(make_job):
    batch = Stream(make_job().domains.source, "test", Augmentation(erase=1)).load(range(1))
    left, top, width, height = batch.erase_boxes[0].tolist()
    changed = (batch.clips() != replace(batch, may_erase=False).clips()).any(dim=(0, 1, 2))
    assert changed[top : top + height, left : left + width].all()
    assert changed.sum() == width * height > 0


def test_training_sees_what_evaluation_sees(make_job):
    loader = make_job().domains.source
    evaluated = as_clips(torch.tensor(open_views(loader.videos[0].video, Sampling(4, 32, 1, 1)).whole()))
    assert (loader.clean([0]).clips() - evaluated).abs().mean() < 0.01


@pytest.mark.parametrize("preset", ["cpu", "edge", "base"])
def test_defaults_neither_flip_nor_invert(preset):
    config = PRESETS[preset]()
    for stage in (config.distill, config.finetune, config.selftrain):
        assert not stage.augmentation.flip
        assert not stage.augmentation.harsh


def test_each_epoch_has_every_video_once_in_a_new_order():
    order = Order(0, "test", np.arange(20))
    first, second = ([order[position] for position in range(start, start + 20)] for start in (0, 20))
    assert sorted(first) == sorted(second) == list(range(20))
    assert first != second


def test_a_rare_class_is_seen_as_often_as_a_common_one():
    labels = np.array([0] * 30 + [1] * 2)
    seen = [BalancedOrder(0, "test", labels)[position] for position in range(60)]
    assert np.bincount(labels[seen]).tolist() == [30, 30]
    assert set(seen) == set(range(32))


def test_sharpness_is_torchvisions():
    clips, strength = torch.rand(2, 3, 3, 8, 8), torch.full((2, 1, 1, 1, 1), 0.5)
    torch.testing.assert_close(OPERATIONS["sharpness"](clips, strength), adjust_sharpness(clips, 1.45))
