"""Generated classes that differ only in direction or frame order, for `accuracy.py`.

Each class of a pair is the other played backwards, so no single frame tells them apart.
"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from unite_sdk.video.encode import write_video

PAIRS = {"move_right": "move_left", "move_down": "move_up", "grow": "shrink"}
_WIDTH, _HEIGHT, _FRAMES = 256, 192, 16


def draw(action: str, night: bool, rng: np.random.Generator) -> np.ndarray:
    if backwards := next((first for first, second in PAIRS.items() if second == action), None):
        return draw(backwards, night, rng)[::-1].copy()
    backdrop = Image.fromarray(rng.integers(60, 200, (5, 6, 3), dtype=np.uint8)).resize((_WIDTH, _HEIGHT))
    colour, sides = tuple(rng.choice([10, 245], 3)), int(rng.integers(3, 9))
    centre, radius = rng.uniform(0.38, 0.62, 2) * (_WIDTH, _HEIGHT), rng.uniform(16, 30)
    travel = rng.uniform(50, 110) * np.array([action == "move_right", action == "move_down"])
    frames = []
    for time in np.linspace(-0.5, 0.5, _FRAMES):
        picture, size = backdrop.copy(), radius * (1.3 + 1.4 * time if action == "grow" else 1)
        ImageDraw.Draw(picture).regular_polygon((*(centre + time * travel), size), sides, fill=colour)
        frames.append(np.asarray(picture))
    clip = np.stack(frames).astype(np.float32)
    if night:
        clip = 0.25 * clip[..., 1:2].repeat(3, axis=-1) + rng.normal(0, 4, (*clip.shape[:3], 1))
    return clip.clip(0, 255).astype(np.uint8)


def write_splits(root: Path, per_class: int = 16) -> None:
    """`source/`, `target/` and `test/`, each in class folders. The last two are dark, grey and noisy."""
    rng = np.random.default_rng(0)
    for split in ("source", "target", "test"):
        for action in [*PAIRS, *PAIRS.values()]:
            for number in range(per_class):
                write_video(root / split / action / f"{number}.mp4", draw(action, split != "source", rng))
