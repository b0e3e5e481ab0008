"""A clip as a person should see it to label it: whole, upright, bright, and in a form that browsers play."""

from fractions import Fraction
from functools import partial
from math import log
from pathlib import Path

import numpy as np

from unite_sdk.video.decode import decode
from unite_sdk.video.encode import write_video
from unite_sdk.video.identity import Video
from unite_sdk.video.pixels import Pixels
from unite_sdk.video.sampling import even_positions

_SHORT_SIDE = 360
_MOST_FRAMES = 150
_SHORTEST_SECONDS = 0.5
_MIDDLE_GREY = 0.42
_DARKEST_WHITE = 16  # so that a black picture's noise is not blown up to white


def write_preview(video: Video, path: Path) -> None:
    """`path` ends in `.mp4` or `.webm`. Run this in a helper."""
    decoded = decode(video, partial(even_positions, limit=_MOST_FRAMES), _SHORT_SIDE)
    count, height, width, _ = decoded.frames.shape
    levels = brightening(decoded.frames[:, ::8, ::8])
    frames = (levels[frame[: height // 2 * 2, : width // 2 * 2]] for frame in decoded.frames)
    rate = Fraction(count / max(decoded.seconds, _SHORTEST_SECONDS)).limit_denominator(100)
    speed = {"deadline": "realtime", "cpu-used": "8", "b": "2M"} if path.suffix == ".webm" else {"preset": "ultrafast"}
    write_video(path, frames, rate, **speed)


def brightening(sample: Pixels) -> Pixels:
    """A level for each of the 256. One curve serves the whole clip, so that changes of light still show."""
    white = max(float(np.quantile(sample, 0.995)), _DARKEST_WHITE)
    mean = float(np.clip(sample.mean() / white, 0.02, _MIDDLE_GREY))
    levels = (np.arange(256) / white).clip(0, 1) ** (log(_MIDDLE_GREY) / log(mean))
    return (255 * levels).round().astype(np.uint8)
