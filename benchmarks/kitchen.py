"""Generated first-person clips: a hand moves one of several things, in a bright kitchen or in a dim, tinted one."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from unite_sdk.video.encode import write_video

VERBS = {"take": (0, 1), "put": (0, -1), "slide left": (-1, 0), "slide right": (1, 0)}
NOUNS = ("plate", "board", "slice", "whisk")
_FRAMES, _SIDE, _THING = 12, 128, 13


def _thing(canvas: ImageDraw.ImageDraw, noun: str, x: float, y: float, colour: tuple[int, ...]) -> None:
    if noun == "whisk":
        canvas.line([x - _THING, y - _THING, x + _THING, y + _THING], colour, 5)
        canvas.line([x - _THING, y + _THING, x + _THING, y - _THING], colour, 5)
    else:
        canvas.regular_polygon((x, y, 1.25 * _THING), {"plate": 24, "board": 4, "slice": 3}[noun], fill=colour)


def draw(verb: str, noun: str, is_target: bool, rng: np.random.Generator) -> tuple[np.ndarray, list[np.ndarray]]:
    """The frames, and the hand's box in each. One other thing lies still, and another rolls about by itself."""
    places = rng.permutation([(34, 34), (94, 34), (34, 90), (94, 90)])[:3] + rng.uniform(-6, 6, (3, 2))
    moves = 1.8 * np.array([VERBS[verb], VERBS[rng.choice(list(VERBS))], (0, 0)])
    nouns, colours = [noun, *rng.choice(NOUNS, 2)], rng.integers(140, 256, (3, 3)).tolist()
    worktop = rng.integers(40, 90, 3) + rng.integers(-10, 10, (16, 16, 1)).repeat(8, 0).repeat(8, 1)
    frames, boxes = [], []
    for time in np.arange(_FRAMES) - _FRAMES / 2:
        picture, now = Image.fromarray(worktop.astype(np.uint8)), places + time * moves
        canvas, (x, y) = ImageDraw.Draw(picture), now[0]
        canvas.ellipse([x - 10, y + 8, x + 10, y + 26], (205, 150, 120))
        for name, place, colour in zip(nouns, now, colours, strict=True):
            _thing(canvas, name, *place, tuple(colour))
        frames.append(np.asarray(picture))
        boxes.append(np.array([x - 18, y - 18, x + 18, y + 26]).clip(0, _SIDE).round())
    video = np.array(frames, float)
    if is_target:
        video = video * (0.55, 0.42, 0.25) + 10 * (np.arange(_SIDE) % 8 < 4)[:, None, None]
    return (video + rng.normal(0, 2, video.shape)).clip(0, 255).astype(np.uint8), boxes


def write_kitchens(root: Path, counts: dict[str, int]) -> None:
    """`source.csv`, `target.csv` with no labels, `test.csv` from the target's kitchen, and `boxes.csv`."""
    rng, rows = np.random.default_rng(0), []
    root.mkdir(parents=True, exist_ok=True)
    for split, count in counts.items():
        lines = ["path" if split == "target" else "path,verb,noun"]
        for number in range(count):
            verb, noun, name = list(VERBS)[number % 4], NOUNS[number // 4 % 4], f"{split}/{number}.mp4"
            frames, boxes = draw(verb, noun, split != "source", rng)
            write_video(root / name, frames, preset="veryfast")
            lines.append(name if split == "target" else f"{name},{verb},{noun}")
            rows += [(name, frame, *box) for frame, box in enumerate(boxes)]
        (root / f"{split}.csv").write_text("\n".join(lines) + "\n")
    with (root / "boxes.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "frame", "xmin", "ymin", "xmax", "ymax"), *rows])


def write_hand_pictures(folder: Path) -> Path:
    """A clip's frames as pictures, and the file of their boxes."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = ["path,xmin,ymin,xmax,ymax"]
    for number, (frame, box) in enumerate(zip(*draw("take", "plate", False, np.random.default_rng(0)), strict=True)):
        Image.fromarray(frame).save(folder / f"{number}.png")
        lines.append(",".join([f"{number}.png", *map(str, box)]))
    (folder / "hands.csv").write_text("\n".join(lines) + "\n")
    return folder / "hands.csv"
