import itertools
import shutil

import open_clip
import pytest
import torch
import torch.nn.functional as F
from torchvision.transforms.v2.functional import normalize

import tiny
from unite_sdk.errors import UniteError
from unite_sdk.methods.unite.presets import cpu
from unite_sdk.methods.unite.prompts import ORDINARY, class_prompts
from unite_sdk.models.clip import Clip, clip_architecture
from unite_sdk.models.families.clip import ClipStudent
from unite_sdk.models.masks import movement, sample_tubes
from unite_sdk.models.motion import trend_maps
from unite_sdk.models.teacher import VitTeacher, ZeroShot
from unite_sdk.models.vit import cut_patches, normalise_exposure

PROMPTS = (("a person waves",), ("someone is riding a very small bicycle",))


@pytest.fixture(scope="module")
def clip(tiny_clip):
    return Clip(tiny_clip, torch.device("cpu"))


@pytest.fixture(scope="module")
def reference(tiny_clip):
    return open_clip.create_model(tiny_clip).eval().requires_grad_(False)


@pytest.fixture
def clips():
    return torch.rand(2, 3, 3, 64, 64, generator=torch.Generator().manual_seed(0))


def teacher_of(clip):
    return VitTeacher(clip, clip_architecture(clip.name), None, normalises_exposure=False)


def as_images(clips):
    return normalize(clips.flatten(0, 1), open_clip.OPENAI_DATASET_MEAN, open_clip.OPENAI_DATASET_STD)


def test_zero_shot_is_the_mean_of_open_clips_softmax_over_frames(clip, reference, clips):
    text = reference.encode_text(open_clip.tokenize([group[0] for group in PROMPTS]), normalize=True)
    expected = (100 * reference.encode_image(as_images(clips), normalize=True) @ text.T).softmax(dim=1)
    probabilities, _, _ = ZeroShot(teacher_of(clip), clip.embed_prompts(PROMPTS))(clips)
    torch.testing.assert_close(probabilities.log(), expected.view(2, 3, 2).mean(dim=1).log(), atol=1e-3, rtol=0)


def test_targets_and_attention_match_open_clips_layers(clip, reference, clips):
    visual, teacher = reference.visual, teacher_of(clip)
    tokens, outputs = visual._embeds(as_images(clips)), []
    for block in visual.transformer.resblocks:
        normed = block.ln_1(tokens)
        outputs.append(tokens := block(tokens))
    attention = torch.nn.MultiheadAttention(32, 2, batch_first=True)
    attention.load_state_dict(block.attn.state_dict())

    layers, scores = teacher(clips, layers=2)
    torch.testing.assert_close(scores.flatten(0, 1), attention(normed, normed, normed)[1][:, 0, 1:])
    for ours, theirs in zip(layers, outputs[-2:], strict=True):
        expected = F.normalize(visual.ln_post(theirs[:, [3, 10]]) @ visual.proj, dim=-1)
        torch.testing.assert_close(
            teacher.targets(ours, torch.tensor([2, 9]).expand(2, 3, 2), False).flatten(0, 1), expected
        )


def student_of(clip, **changes):
    architecture = clip_architecture(clip.name).model_copy(update={"frames": 3} | changes)
    return ClipStudent.pretrained(clip.name, architecture, clip, PROMPTS, layers=1)[0]


def test_on_a_still_clip_the_untrained_student_is_the_teacher(clip, clips):
    still = clips[:, :1].expand_as(clips)
    probabilities, _, _ = ZeroShot(teacher_of(clip), clip.embed_prompts(PROMPTS))(still)
    torch.testing.assert_close(
        student_of(clip, motion=True)(still).log_softmax(1), probabilities.log(), atol=1e-3, rtol=0
    )


def test_hidden_patches_are_not_computed_and_have_no_effect(clip, clips):
    student, top_row = student_of(clip), torch.arange(4).expand(2, 3, 4)
    changed = torch.cat([clips[..., :16, :], 1 - clips[..., 16:, :]], dim=-2)
    assert next(student.encoder.layers(clips, top_row)).shape == (2, 3, 1 + 4, 32)
    assert torch.equal(student(clips, top_row), student(changed, top_row))
    torch.testing.assert_close(student(clips, torch.arange(16).expand(2, 3, 16)), student(clips))


def test_drop_path_grows_with_depth(clip, clips):
    encoder = student_of(clip).encoder
    encoder.drop_path = 0.1  # rates 0, 0.02, ..., 0.1
    layers = list(encoder.layers(clips, None, torch.full((2, 6, 2), 0.07)))
    assert [torch.equal(*pair) for pair in itertools.pairwise(layers)] == [False, False, False, True, True]


def test_exposure_is_removed(clips):
    patches = cut_patches(clips, 16)
    torch.testing.assert_close(normalise_exposure(0.2 * patches + 0.05), normalise_exposure(patches))


def test_playing_backwards_negates_the_trends_but_not_the_amount_of_change(clips):
    signs = torch.tensor([-1, -1, -1, 1, -1, -1, -1]).view(7, 1, 1)
    torch.testing.assert_close(trend_maps(clips.flip(1)), signs * trend_maps(clips))
    assert trend_maps(clips[:, :1].expand_as(clips)).abs().max() < 1e-6


def test_names_become_words_unless_the_user_gives_prompts():
    config = cpu().model_copy(update={"prompts": {"a01": ["one", "two"]}})
    assert class_prompts(config, ["GolfSwing", "kick_ball", "A01"]) == (
        ("A video of a person golf swing.", "golf swing"),
        ("A video of a person kick ball.", "kick ball"),
        ("one", "two"),
    )


@pytest.mark.parametrize("name", ["not_fighting", "NonViolence", "nonfight", "Normal", "other", "no-helmet", "none"])
def test_a_name_that_describes_nothing_stands_for_everyday_scenes(name):
    assert class_prompts(cpu(), [name, "nodding", "note_taking", "normalising"])[0] == ORDINARY
    assert ORDINARY not in class_prompts(cpu(), [name, "nodding", "note_taking", "normalising"])[1:]


def test_playing_backwards_negates_the_trend_and_keeps_the_mean_and_the_bend(clip, clips):
    student = student_of(clip, trend=True)
    forwards, backwards = (student.features(each).unflatten(1, (3, -1)) for each in (clips, clips.flip(1)))
    torch.testing.assert_close(backwards, forwards * torch.tensor([1, -1, 1])[:, None])
    assert forwards[:, 1].norm() > 1e-3


def test_tubes_hide_the_same_patches_in_every_frame_and_keep_what_moves():
    clips = torch.zeros(200, 4, 3, 64, 64)
    clips[:, 1, :, :16, 16:32] = 1
    draws = torch.rand(200, 4, 16, generator=torch.Generator().manual_seed(0))
    visible = sample_tubes(movement(clips, 4), draws, mask_ratio=0.75)
    assert (visible == visible[:, :1]).all()
    assert (visible[:, 0] == 1).any(dim=1).float().mean() > 0.95


def test_xclip_gives_what_its_weights_give_with_imagenets_colours(reference, clips, tmp_path):
    xclip = Clip(tiny.write_xclip(tmp_path, reference.state_dict()), torch.device("cpu"))
    images = normalize(clips.flatten(0, 1), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    embeddings, _ = teacher_of(xclip).embed(clips)
    torch.testing.assert_close(embeddings.flatten(0, 1), reference.encode_image(images, normalize=True))
    text = reference.encode_text(open_clip.tokenize([group[0] for group in PROMPTS]), normalize=True)
    torch.testing.assert_close(xclip.embed_prompts(PROMPTS), text)


def test_missing_weights_are_an_error_not_a_random_teacher(tiny_clip, tmp_path):
    shutil.copy(f"{tiny_clip.removeprefix('local-dir:')}/open_clip_config.json", tmp_path)
    with pytest.raises(UniteError, match="Cannot load the weights"):
        Clip(f"local-dir:{tmp_path}", torch.device("cpu"))
