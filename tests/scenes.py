"""Wide pictures with small actors in them, and a model that needs no training to tell which way they go."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from footage import encode
from unite_sdk.runtime.classifier import Classifier
from unite_sdk.runtime.manifest import ModelFolder
from unite_sdk.runtime.watching.watcher import Watcher
from unite_sdk.video.activity import IDLE_BELOW
from unite_sdk.video.identity import Video
from unite_sdk.video.recordings import Windowing
from unite_sdk.video.regions import Framing
from unite_sdk.video.streams import Source
from unite_sdk.video.views import Sampling

WIDTH, HEIGHT, RATE = 640, 360, 5
FRAMING = Framing(actor_size=0.5, smallest=0.4, short_side=64)
ACTOR = 36


def scene(seconds, width=WIDTH, height=HEIGHT):
    """Dim walls, with sensor noise."""
    rng = np.random.default_rng(0)
    walls = rng.integers(50, 110, (height // 40 + 1, width // 40 + 1, 3), np.uint8).repeat(40, 0).repeat(40, 1)
    noisy = [walls[:height, :width] + rng.integers(0, 5, (height, width, 1), np.uint8) for _ in range(3)]
    return np.array([noisy[number % 3] for number in range(round(seconds * RATE))])


def walk(frames, left, top, label, start=0, seconds=2, size=ACTOR, speed=None):
    """A white square that stands, walks, and stands again. Gives the box of its path."""
    speed = speed or size // 9
    steps = round(seconds * RATE) - 1
    for number, frame in enumerate(frames):
        gone = min(max(number - round(start * RATE), 0), steps)
        at = left + speed * (gone if label == "right" else steps - gone)
        frame[top : top + size, at : at + size] = 250
    return np.array([left, top, left + speed * steps + size, top + size]) / (frames.shape[2:0:-1] * 2)


def sway(frames, left, top, size=80):
    leaves = np.random.default_rng(1).choice(np.uint8([30, 250]), (size // 8, size // 8, 1)).repeat(8, 0).repeat(8, 1)
    for number, frame in enumerate(frames):
        at = left + round(7 * np.sin(number / 1.7))
        frame[top : top + size, at : at + size] = leaves


def clock(frames, left, top, size):
    font = ImageFont.load_default(size)
    for number, frame in enumerate(frames):
        picture = Image.fromarray(frame)
        ImageDraw.Draw(picture).text((left, top), f"12:00:{number * 1.0137 / RATE:06.3f}", "white", font)
        frame[:] = picture


def save(path, frames):
    return encode(path, frames, stamps=range(0, 5 * len(frames), 5), preset="ultrafast")


def holds(box, path):
    """Whether the box is around the path, and not much larger."""
    is_around = (np.array(box[:2]) <= path[:2] + 0.02).all() and (np.array(box[2:]) >= path[2:] - 0.02).all()
    return is_around and box[3] - box[1] < 3 * (path[3] - path[1])


class Direction:
    """A back end that follows what is white, and is unsure unless that is about as large as in the source."""

    batch, concurrency = 4, 1

    def __init__(self):
        self.seen = []

    def __call__(self, views):
        self.seen += list(views)
        return np.array([self._answer(view.min(axis=-1) > 200) for view in views], np.float32)

    def _answer(self, white):
        if white.any(axis=2).mean() < 0.25 or not white.any(axis=(1, 2)).all():
            return [0.5, 0.5]
        first, last = (np.nonzero(frame)[1].mean() for frame in white[[0, -1]])
        return [0.5, 0.5] if first == last else [0.05, 0.95] if last > first else [0.95, 0.05]


def classifier(framing=FRAMING, frames=4, idle_below=IDLE_BELOW):
    manifest = ModelFolder.open(Path(__file__).parent / "fixtures/format-2").manifest
    manifest.sampling = Sampling(frames, 64)
    manifest.windowing = Windowing(1.6, frames, 12, idle_below, framing)
    return Classifier(Direction(), manifest)


def watch(path, model=None, **source):
    return list(Watcher(model or classifier(), None, fast=False).follow(Source("a", Video(path), **source)))


def actions(segments):
    return sorted((each for each in segments if each.label), key=lambda each: each.start)
