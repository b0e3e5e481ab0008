"""The report's pictures and plot coordinates."""

import base64
import io
import math
from collections.abc import Mapping
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from unite_sdk.video.decode import decode
from unite_sdk.video.identity import Video
from unite_sdk.video.pixels import Pixels
from unite_sdk.video.previews import brightening
from unite_sdk.video.sampling import even_positions
from unite_sdk.video.workers import isolated

_FRAMES = 4
_SHORT_SIDE = 240
_MASK_SIDE = 128
_HIDDEN_COLOUR = np.array([51, 102, 204])
_CURVE_POINTS = 100


def contact_sheet(video: Video) -> str:
    """Four whole frames in two rows, brightened."""
    frames = isolated(decode, video, partial(even_positions, limit=2 * _FRAMES + 1), _SHORT_SIDE).frames
    middles = frames[(2 * np.arange(_FRAMES) + 1) * len(frames) // (2 * _FRAMES)]  # a clip's ends show the least
    return _data_url(_brightened(middles), rows=2)


def mask_overlays(clips: Tensor, visible: Tensor, grid: int) -> list[str]:
    """Filmstrips with the hidden patches turned blue."""
    shown = torch.zeros(*clips.shape[:2], grid**2).scatter(2, visible, 1).unflatten(2, (grid, grid))
    tints = 0.7 * (1 - F.interpolate(shown, _MASK_SIDE))[..., None].numpy()
    small = F.interpolate(clips.flatten(0, 1), _MASK_SIDE, mode="area").unflatten(0, clips.shape[:2])
    pixels = (255 * small).round().byte().permute(0, 1, 3, 4, 2).numpy()
    tinted = [(1 - tint) * _brightened(clip) + tint * _HIDDEN_COLOUR for clip, tint in zip(pixels, tints, strict=True)]
    return [_data_url(clip[even_positions(len(clip), _FRAMES)].astype(np.uint8), rows=1) for clip in tinted]


def projected(source: Tensor, target: Tensor) -> dict[str, list[list[float]]]:
    """Both sets of features on their first two principal axes, scaled to 0..100."""
    features = torch.cat([source, target])
    features = features - features.mean(dim=0)
    points = features @ torch.linalg.svd(features, full_matrices=False).Vh[:2].T
    points = points - points.amin(dim=0)
    points = 100 * points / points.amax(dim=0).clamp(min=1e-9)
    return {"source": points[: len(source)].tolist(), "target": points[len(source) :].tolist()}


def curve(title: str, by_step: Mapping[int, float]) -> dict[str, object]:
    """Averaged down to a readable number of points, each a share of the axes that run from 0 to `steps` and `top`."""
    count = min(max(len(by_step) // 4, min(len(by_step), 10)), _CURVE_POINTS)
    points = np.array([part.mean(axis=0) for part in np.array_split(np.array(list(by_step.items())), count)])
    steps, top = max(by_step), _round_up(points[:, 1].max())
    return {"title": title, "points": (points / (steps, top)).tolist(), "steps": steps, "top": top}


def _round_up(value: float) -> float:
    """To one significant digit."""
    if value <= 0:
        return 1
    unit = 10 ** math.floor(math.log10(value))
    return unit * math.ceil(value / unit)


def _brightened(frames: Pixels) -> Pixels:
    return brightening(frames[:, ::4, ::4])[frames]


def _data_url(frames: Pixels, rows: int) -> str:
    apart = np.pad(frames, ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=255)
    sheet = np.vstack([np.hstack(list(row)) for row in np.split(apart, rows)])
    file = io.BytesIO()
    Image.fromarray(sheet).save(file, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
