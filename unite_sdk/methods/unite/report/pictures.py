"""The report's pictures and plot coordinates."""

import base64
import io
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from unite_sdk.data.loader import Loader

_SIDE = 128
_STRIP_FRAMES = 4
_CURVE_POINTS = 100


def filmstrips(loader: Loader, indices: Sequence[int]) -> list[str]:
    return [_data_url(clip) for clip in loader.clean(indices, _SIDE).clips()]


def mask_overlays(clips: Tensor, visible: Tensor, grid: int) -> list[str]:
    """Filmstrips with the hidden patches turned blue."""
    shown = torch.zeros(*clips.shape[:2], grid**2).scatter(2, visible, 1).unflatten(2, (grid, grid))
    hidden = 1 - F.interpolate(shown, _SIDE)[:, :, None]
    small = F.interpolate(clips.flatten(0, 1), _SIDE, mode="area").unflatten(0, clips.shape[:2])
    return [_data_url(clip) for clip in small.lerp(torch.tensor([0.2, 0.4, 0.8]).view(3, 1, 1), 0.7 * hidden)]


def projected(source: Tensor, target: Tensor) -> dict[str, list[list[float]]]:
    """Both sets of features on their first two principal axes, scaled to 0..100."""
    features = torch.cat([source, target])
    features = features - features.mean(dim=0)
    points = features @ torch.linalg.svd(features, full_matrices=False).Vh[:2].T
    points = points - points.amin(dim=0)
    points = 100 * points / points.amax(dim=0).clamp(min=1e-9)
    return {"source": points[: len(source)].tolist(), "target": points[len(source) :].tolist()}


def curve(title: str, values: Sequence[float]) -> dict[str, object]:
    """A polyline in a 100 x 100 box, averaged down to a readable number of points."""
    parts = np.array_split(np.array(values), min(max(len(values) // 4, min(len(values), 10)), _CURVE_POINTS))
    means = np.array([part.mean() for part in parts])
    heights = 100 - 100 * means / max(means.max(), 1e-9)
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(np.linspace(0, 100, len(means)), heights, strict=True))
    return {"title": title, "points": points, "first": means[0], "last": means[-1], "steps": len(values)}


def _data_url(clip: Tensor) -> str:
    frames = clip[:: max(len(clip) // _STRIP_FRAMES, 1)][:_STRIP_FRAMES]
    strip = (255 * torch.cat(list(frames), dim=2)).round().byte().permute(1, 2, 0)
    file = io.BytesIO()
    Image.fromarray(strip.numpy()).save(file, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
