import argparse
import functools
import http.server
import threading
import zipfile

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tiny import umt_checkpoint
from unite_sdk.errors import UniteError
from unite_sdk.models.families.umt import UmtStudent, load_umt, sinusoid_table
from unite_sdk.models.vit import Architecture

SHAPE = Architecture(form="umt", width=32, depth=6, heads=2, mlp_width=128, embed_width=24, patch=16, frames=2, size=32)


@pytest.fixture
def load(tmp_path):
    def load(content, shape=SHAPE):
        torch.save(content, tmp_path / "umt.pth")
        return load_umt(str(tmp_path / "umt.pth"), shape, 3, tmp_path / "downloads")

    return load


def norm(tokens, weights, name):
    return F.layer_norm(tokens, tokens.shape[-1:], weights[f"{name}.weight"], weights[f"{name}.bias"], 1e-6)


def linear(tokens, weights, name):
    return F.linear(tokens, weights[f"{name}.weight"], weights[f"{name}.bias"])


def umt_layers(weights, clips, keep=slice(None)):
    """UMT's forward pass, written out from its description and its own key names."""
    weights = {key.removeprefix("encoder."): tensor for key, tensor in weights.items()}
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
    video = ((clips - mean) / std).transpose(1, 2)
    patches = F.conv3d(video, weights["patch_embed.proj.weight"], weights["patch_embed.proj.bias"], (1, 16, 16))
    tokens = (patches.flatten(2).transpose(1, 2) + sinusoid_table(8, 32))[:, keep]
    for block in (f"blocks.{index}" for index in range(6)):
        bias = torch.cat([weights[f"{block}.attn.q_bias"], torch.zeros(32), weights[f"{block}.attn.v_bias"]])
        qkv = F.linear(norm(tokens, weights, f"{block}.norm1"), weights[f"{block}.attn.qkv.weight"], bias)
        query, key, value = qkv.view(len(clips), -1, 3, 2, 16).permute(2, 0, 3, 1, 4)
        attended = ((query @ key.mT / 4).softmax(dim=-1) @ value).transpose(1, 2).flatten(2)
        tokens = tokens + linear(attended, weights, f"{block}.attn.proj")
        hidden = F.gelu(linear(norm(tokens, weights, f"{block}.norm2"), weights, f"{block}.mlp.fc1"))
        tokens = tokens + linear(hidden, weights, f"{block}.mlp.fc2")
        yield tokens


def test_position_table_has_umts_values():
    table = sinusoid_table(1568, 768)
    places = [(1, 0), (1, 1), (196, 2), (196, 3), (1567, 0), (1567, 766), (1567, 767)]
    expected = [0.841471, 0.540302, 0.278597, -0.960408, 0.608948, 0.159816, 0.987147]
    assert [table[place].item() for place in places] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("layout", "tensors", "parameters"), [("pretraining", 184, 88_005_888), ("finetuned", 162, 85_944_976)]
)
def test_full_size_layouts_load(load, layout, tensors, parameters):
    checkpoint = umt_checkpoint(layout, width=768, depth=12, embed=512)
    assert (len(checkpoint), sum(tensor.numel() for tensor in checkpoint.values())) == (tensors, parameters)
    shape = Architecture(
        form="umt", width=768, depth=12, heads=12, mlp_width=3072, embed_width=512, patch=16, frames=8, size=224
    )
    weights, decoders = load(checkpoint, shape)
    assert UmtStudent(shape, 3).start_from(weights).head.weight.shape == (3, 768)
    assert (decoders is not None) == (layout == "pretraining")


@pytest.mark.parametrize("wrapper", [None, "model", "module"])
def test_a_finetuned_checkpoint_computes_umts_features(load, wrapper):
    checkpoint, clips = umt_checkpoint("finetuned"), torch.rand(2, 2, 3, 32, 32)
    weights, _ = load({wrapper: checkpoint, "args": argparse.Namespace(lr=1)} if wrapper else checkpoint)
    *_, last = umt_layers(checkpoint, clips)
    features = UmtStudent(SHAPE, 3).start_from(weights).features(clips)
    torch.testing.assert_close(features, norm(last.mean(dim=1), checkpoint, "fc_norm"), atol=1e-4, rtol=0)


def test_a_pretraining_checkpoint_computes_umts_masked_decoder_outputs(load):
    checkpoint, clips = umt_checkpoint("pretraining"), torch.rand(1, 2, 3, 32, 32)
    weights, decoders = load(checkpoint)
    encoder, visible, flat = (
        UmtStudent(SHAPE, 3).start_from(weights).encoder,
        torch.tensor([[[0, 3], [1, 2]]]),
        [0, 3, 5, 6],
    )
    ours = decoders(list(encoder.layers(clips, visible)), encoder.positions_of(visible))
    for index, tokens in enumerate(umt_layers(checkpoint, clips, flat)):
        placed = norm(tokens, checkpoint, "encoder.norm") + sinusoid_table(8, 32)[flat]
        theirs = norm(
            linear(placed, checkpoint, f"clip_decoder.{index}.head"), checkpoint, f"clip_decoder.{index}.norm"
        )
        torch.testing.assert_close(ours[index].flatten(1, 2), F.normalize(theirs, dim=-1), atol=1e-4, rtol=0)


@pytest.mark.parametrize("numpy_core", [b"numpy.core", b"numpy._core"])
@pytest.mark.parametrize("stage", [1, 2, 3])
def test_the_authors_own_checkpoints_load(tmp_path, stage, numpy_core):
    model = umt_checkpoint("finetuned" if stage == 2 else "pretraining")
    if stage == 3:
        model = {key: tensor for key, tensor in model.items() if key.startswith(("encoder.", "clip_decoder.0."))}
    optimiser = {"state": {0: {"exp_avg": torch.ones(2)}}, "param_groups": [{"lr": np.float64(1e-4)}]}
    content = {"model": model, "optimizer": optimiser, "epoch": 3, "args": argparse.Namespace(lr=np.float32(1))}
    torch.save(content, tmp_path / "saved.pth")
    with zipfile.ZipFile(tmp_path / "saved.pth") as saved, zipfile.ZipFile(tmp_path / "umt.pth", "w") as renamed:
        for name in saved.namelist():
            renamed.writestr(name, saved.read(name).replace(b"numpy._core", numpy_core))

    weights, decoders = load_umt(str(tmp_path / "umt.pth"), SHAPE, 3, tmp_path)
    prefix = "" if stage == 2 else "encoder."
    assert torch.equal(weights["encoder.blocks.5.fc2.weight"], model[f"{prefix}blocks.5.mlp.fc2.weight"])
    assert (decoders is not None) == (stage == 1)


def test_a_wrong_key_or_shape_is_named(load):
    checkpoint = umt_checkpoint("finetuned") | {"pos_embed": torch.zeros(1), "fc_norm.bias": torch.zeros(5)}
    del checkpoint["blocks.5.attn.v_bias"]
    message = r"missing key blocks\.5\.attn\.v_bias; unexpected key pos_embed; fc_norm\.bias has shape \(5,\)"
    with pytest.raises(UniteError, match=message):
        load(checkpoint)


def test_a_checkpoint_cannot_run_code(load, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    with pytest.raises(UniteError, match="not a checkpoint of plain tensors"):
        load({"model": Trap()})
    assert not (tmp_path / "sprung").exists()


def test_a_users_own_file_is_never_deleted(tmp_path):
    (tmp_path / "mine.pth").write_text("not tensors")
    with pytest.raises(UniteError, match="not a checkpoint"):
        load_umt(str(tmp_path / "mine.pth"), SHAPE, 3, tmp_path)
    assert (tmp_path / "mine.pth").exists()


def test_a_url_is_downloaded_once(tmp_path):
    torch.save(checkpoint := umt_checkpoint("finetuned"), tmp_path / "umt.pth")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        load_umt(f"{url}/umt.pth", SHAPE, 3, tmp_path / "downloads")
        with pytest.raises(UniteError, match="404"):
            load_umt(f"{url}/absent.pth", SHAPE, 3, tmp_path / "downloads")
        server.shutdown()
    weights, _ = load_umt(f"{url}/umt.pth", SHAPE, 3, tmp_path / "downloads")
    assert torch.equal(weights["norm.weight"], checkpoint["fc_norm.weight"])
