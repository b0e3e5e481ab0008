"""Join trimmed clips into long recordings with simulated idle time between them."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from unite_sdk.video.encode import write_video

RATE = 30
Event = tuple[Path, float, float, str]


def frames_of(path: Path) -> np.ndarray:
    with av.open(str(path)) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


class Idle:
    """A still scene as a camera sees it: fresh sensor noise in every frame, and a lamp that flickers."""

    def __init__(self, shape: tuple[int, ...], rng: np.random.Generator, noise: float = 4) -> None:
        self._rng, self._shape = rng, shape
        self._noise = (noise * rng.standard_normal((3 * shape[0], 3 * shape[1]))).round().astype(np.int16)

    def hold(self, picture: np.ndarray, count: int) -> Iterator[np.ndarray]:
        height, width = self._shape[:2]
        levels = [(picture * gain).round().astype(np.int16) for gain in (0.97, 1, 1, 1.03)]
        for top, left, level in self._rng.integers((2 * height, 2 * width, len(levels)), size=(count, 3)):
            noisy = levels[level] + self._noise[top : top + height, left : left + width, None]
            yield noisy.clip(0, 255).astype(np.uint8)

    def empty_scene(self, like: np.ndarray) -> np.ndarray:
        """Walls and boxes, as bright and as contrasty as `like`."""
        height, width = self._shape[:2]
        scene = np.tile(np.linspace(-1, 1, height)[:, None], width)
        for top, left, down, across in self._rng.integers((height, width, height // 2, width // 2), size=(12, 4)):
            scene[top : top + down, left : left + across] = self._rng.normal()
        return (like.mean() + like.std() * scene).clip(0, 255)[..., None].repeat(3, axis=2)


def write_recording(path: Path, clips: Sequence[tuple[Path, str]], seed: int, idle_share: float = 0.9) -> list[Event]:
    """Each clip follows an empty scene and its own held first frame, and is followed by its held last frame."""
    rng, events = np.random.default_rng(seed), []

    def frames() -> Iterator[np.ndarray]:
        position, idle = 0, None
        for clip, label in clips:
            action = frames_of(clip)
            idle = idle or Idle(action.shape[1:], rng)
            shares = rng.dirichlet([8, 8, 8]) * len(action) * idle_share / (1 - idle_share)
            empty, before, after = shares.round().astype(int).tolist()
            yield from idle.hold(idle.empty_scene(action[0]), empty)
            yield from idle.hold(action[0], before)
            yield from action
            yield from idle.hold(action[-1], after)
            start = position + empty + before
            events.append((path, start / RATE, (start + len(action)) / RATE, label))
            position = start + len(action) + after

    write_video(path, frames(), RATE, preset="superfast", g="60", crf="23")
    return events


def write_looped(path: Path, clip: Path, seconds: float) -> Path:
    """Repeat a clip's packets: any length, for the price of copying."""
    with av.open(str(clip)) as source, av.open(str(path), "w") as target:
        original = source.streams.video[0]
        stream = target.add_stream_from_template(original)
        packets = [(bytes(p), p.pts, p.dts, p.is_keyframe) for p in source.demux(original) if p.size]
        length, unit = original.duration, Fraction(original.time_base)
        for turn in range(round(seconds / (length * unit))):
            for content, pts, dts, is_keyframe in packets:
                packet = av.Packet(content)
                packet.pts, packet.dts, packet.time_base = pts + turn * length, dts + turn * length, unit
                packet.stream, packet.is_keyframe = stream, is_keyframe
                target.mux(packet)
    return path
