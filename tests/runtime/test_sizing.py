"""Batches on a GPU, against the tensors that the real networks make. On `meta` those cost nothing."""

from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from unite_sdk.methods.handcentric.config import PRESETS
from unite_sdk.methods.handcentric.system import Blueprint, Extractor
from unite_sdk.runtime.backends.providers import TENSORRT
from unite_sdk.runtime.backends.sizing import largest_tensor
from unite_sdk.runtime.manifest import ModelFolder
from unite_sdk.runtime.tensorrt.build import Profile
from unite_sdk.video.views import Sampling

STORED = Path(__file__).parents[1] / "fixtures"
GB = 10**9


class LargestTensor(TorchDispatchMode):
    elements = 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        if isinstance(result, torch.Tensor):
            self.elements = max(self.elements, result.numel())
        return result


@pytest.mark.parametrize("regions", ["detector", "frame"])
def test_a_hand_centric_batch_stays_under_tensorrts_limit(regions):
    config, manifest = PRESETS["base"](), ModelFolder.open(STORED / "format-3-handcentric").manifest
    settings = config.model_dump(include={"backbone", "frames", "size", "detector"})
    blueprint = Blueprint(**settings, modalities=["rgb"], regions=regions, heads=[2], width=8, members=1, adapts=True)
    manifest.architecture, manifest.sampling = blueprint.model_dump(), Sampling(config.frames, config.size, 1, 1)
    with torch.device("meta"), torch.no_grad():
        extractor = Extractor(blueprint).eval()
        with LargestTensor() as largest:
            extractor(torch.empty(1, config.frames, 3, config.size, config.size))
    assert largest_tensor(manifest) == largest.elements
    assert TENSORRT.gpu_batch_size(manifest, "fp32", 80 * GB) * largest.elements < 2**31


@pytest.mark.parametrize(
    ("precision", "free", "rows"), [("fp32", 5, 4), ("fp16", 5, 9), ("fp32", 0.1, 1), ("fp16", 80, 25)]
)
def test_a_vit_b_engine_is_sized_from_the_memory_and_the_precision(precision, free, rows):
    """In FP32, attention across 25 views of 8 frames at 224 px takes 6.5 GB. An 8 GB Orin has about 5 free."""
    manifest = ModelFolder.open(STORED / "format-3").manifest
    manifest.architecture |= {"width": 768, "heads": 12, "mlp_width": 3072}
    manifest.sampling = Sampling(8, 224)
    profile = Profile.fitting(manifest, precision, 1, int(free * GB))
    assert profile.rows == rows
    needed = rows * 6.5 * GB / 25 / (1 if precision == "fp32" else 2)
    assert needed < profile.workspace_bytes <= max(free * GB / 2, 1.5 * needed)


@pytest.mark.parametrize(("attention", "elements"), [("clip", 12 * 1576**2), ("frame", 1576 * 3072)])
def test_attention_within_frames_leaves_the_mlp_as_the_largest_tensor(attention, elements):
    manifest = ModelFolder.open(STORED / "format-3").manifest
    manifest.architecture |= {"heads": 12, "mlp_width": 3072, "attention": attention}
    manifest.sampling = Sampling(8, 224)
    assert largest_tensor(manifest) == elements
