"""How many views at a time fit a GPU, from the largest tensor that one view makes."""

from unite_sdk.runtime.manifest import Manifest

_MAX_ELEMENTS = 1 << 30  # TensorRT 10.3 takes no tensor of twice this
_LIVE_TENSORS = 3  # of the largest size, at once
_MEMORY_SHARE = 1 / 3  # two calls may run at once, and the weights need room too
_RESNET_VALUES_A_PIXEL = 16  # in its first stages: 256 channels on a sixteenth of the pixels
_RESNET_REGION_CHANNELS = 1024


def views_that_fit(manifest: Manifest, precision: str, free_bytes: int) -> int:
    by_memory = int(_MEMORY_SHARE * free_bytes) // activation_bytes(manifest, precision)
    return max(min(by_memory, _MAX_ELEMENTS // largest_tensor(manifest)), 1)


def activation_bytes(manifest: Manifest, precision: str) -> int:
    """For one view. Beside INT8 and FP8 products, the rest is FP16."""
    return _LIVE_TENSORS * largest_tensor(manifest) * (4 if precision == "fp32" else 2)


def tokens(manifest: Manifest) -> int:
    """In one view. A ResNet is counted as if it had the usual patches."""
    return manifest.sampling.frames * (manifest.sampling.size // manifest.architecture.get("patch", 16)) ** 2


def largest_tensor(manifest: Manifest) -> int:
    """Its elements, at most. Attention may go unfused, and then holds a score for each pair of tokens."""
    architecture, frames = manifest.architecture, manifest.sampling.frames
    pixels = frames * manifest.sampling.size**2
    if manifest.kind == "unite":
        count = tokens(manifest) + frames  # with a CLS token a frame
        attended = count // frames if architecture.get("attention", "clip") == "frame" else count
        values_a_token = max(architecture["mlp_width"], architecture["heads"] * attended)
        return max(count * values_a_token, manifest.input.channels * pixels)
    if architecture["regions"] != "detector":
        return _RESNET_VALUES_A_PIXEL * pixels
    detector = architecture["detector"]
    regions = detector["regions"] * _RESNET_REGION_CHANNELS * (2 * detector["pool"]) ** 2
    side = max(manifest.sampling.size, detector["size"])
    return frames * max(regions, _RESNET_VALUES_A_PIXEL * side**2)
