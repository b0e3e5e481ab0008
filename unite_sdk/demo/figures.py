"""Draw four moving figures as two cameras see them.

The studio camera is steady and each figure has its own colour, a shortcut that a model gladly learns.
The night camera shakes, and sees grey outlines against clutter.
"""

import math

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from unite_sdk.video.pixels import Pixels

_SIDE = 224
_FRAMES = 16
_TURN = np.linspace(0, 2 * math.pi, 60, endpoint=False)
# Outlines are complex numbers around 0, with y downwards as on screen.
_FIGURES = {
    "bouncing circle": (np.exp(1j * _TURN), (240, 130, 30)),
    "spinning star": (np.tile([1.2, 0.5], 5) * np.exp(1j * (_TURN[::6] - math.pi / 2)), (240, 210, 30)),
    "beating heart": (
        np.sin(_TURN) ** 3 - 1j * (np.cos(np.outer(_TURN, [1, 2, 3, 4])) @ [13, -5, -2, -1]) / 16,
        (210, 30, 60),
    ),
    "flying arrow": (
        np.array([-1.2 - 0.25j, 0.3 - 0.25j, 0.3 - 0.7j, 1.2, 0.3 + 0.7j, 0.3 + 0.25j, -1.2 + 0.25j]),
        (40, 90, 210),
    ),
}
ACTIONS = list(_FIGURES)


def draw(action: str, night: bool, rng: np.random.Generator) -> Pixels:
    outline, colour = _FIGURES[action]
    centre, radius = complex(*rng.uniform(0.4, 0.6, 2)) * _SIDE, rng.uniform(0.16, 0.22) * _SIDE
    backdrop, phase = _night_backdrop(rng) if night else _studio_backdrop(rng), rng.uniform(0, math.pi)
    frames = []
    for time in np.linspace(0, 1, _FRAMES):
        points = [(point.real, point.imag) for point in centre + radius * _pose(action, outline, time, phase)]
        picture = backdrop.copy()
        if night:
            ImageDraw.Draw(picture).line(points + points[:2], fill=(110, 120, 110), width=4, joint="curve")
            picture = picture.rotate(rng.normal(0, 3), translate=tuple(rng.integers(-8, 9, 2)), fillcolor=(35, 40, 35))
        else:
            ImageDraw.Draw(picture).polygon(points, fill=colour)
        frames.append(np.asarray(picture.filter(ImageFilter.GaussianBlur(0.8))))
    noise = (6 if night else 1) * rng.standard_normal((_FRAMES, _SIDE, _SIDE, 1), dtype=np.float32)
    return (np.stack(frames) + noise).clip(0, 255).astype(np.uint8)


def _pose(action: str, outline: np.ndarray, time: float, phase: float) -> np.ndarray:
    wave = math.sin(2 * math.pi * time + phase)
    return {
        "bouncing circle": outline + 1j * (0.5 - abs(wave)),
        "spinning star": outline * np.exp(1j * (2 * time + phase)),
        "beating heart": outline * (1 + 0.2 * wave),
        "flying arrow": outline + time - 0.5,
    }[action]


def _studio_backdrop(rng: np.random.Generator) -> Image.Image:
    return Image.new("RGB", (_SIDE, _SIDE), tuple(rng.integers(205, 245, 3)))


def _night_backdrop(rng: np.random.Generator) -> Image.Image:
    blotches = (rng.uniform(15, 60, (7, 7, 1)) * [0.9, 1, 0.9]).astype(np.uint8)
    picture = Image.fromarray(blotches).resize((_SIDE, _SIDE), Image.Resampling.BICUBIC)
    for ends in rng.uniform(0, _SIDE, (5, 2)):
        ImageDraw.Draw(picture).line([ends[0], 0, ends[1], _SIDE], fill=(60, 66, 60), width=3)
    return picture
