"""The one resizer: a decoded frame to an upright, proportioned RGB array."""

from collections.abc import Iterable
from fractions import Fraction
from typing import Final

import numpy as np
from av import VideoFrame
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]

RESIZE: Final = "swscale-area"
MAX_PIXELS = 40_000_000  # 8K is 35 million
MAX_ASPECT = 16
# Area averaging, full chroma and exact rounding, which dark footage needs. PyAV 17 has no names for the last two.
_SWSCALE_FLAGS = 0x20 | 0x2000 | 0x40000


class Resizer:
    """Scales one video's frames. The first fixes the shape, so a size change mid-stream is harmless.

    Only helper processes use `threads`: after a threaded scaler has run, a forked child hangs.
    """

    def __init__(self, short_side: int, pixel_aspect: Fraction = Fraction(1), threads: int = 1) -> None:
        self._short_side = short_side
        self._pixel_aspect = pixel_aspect
        self._threads = threads
        self._reformatter = VideoReformatter()
        self._stored_size: tuple[int, int] | None = None
        self._quarter_turns = 0
        self.upright_size = (0, 0)
        """Width and height on screen, before scaling."""

    def __call__(self, frame: VideoFrame) -> Pixels:
        if self._stored_size is None:
            width, height = frame.width * self._pixel_aspect, Fraction(frame.height)
            check_size(round(width), round(height))
            scale = self._short_side / min(width, height)
            self._stored_size = int(width * scale), int(height * scale)
            self._quarter_turns = round(frame.rotation / 90)
            turned = (height, width) if self._quarter_turns % 2 else (width, height)
            self.upright_size = round(turned[0]), round(turned[1])
        options = {"interpolation": _SWSCALE_FLAGS, "threads": self._threads}
        rgb = self._reformatter.reformat(frame, *self._stored_size, "rgb24", **options)
        return np.rot90(rgb.to_ndarray(), self._quarter_turns).astype(np.uint8, copy=False)


def resize_arrays(frames: Iterable[Pixels], short_side: int) -> Pixels:
    resize = Resizer(short_side)
    return np.stack([resize(VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")) for frame in frames])


def pixel_aspect(stream: VideoStream) -> Fraction:
    ratio = stream.sample_aspect_ratio
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(1)


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"{width}x{height} is over the limit of {MAX_PIXELS // 10**6} megapixels; scale it down")
    if max(width, height) > MAX_ASPECT * min(width, height):
        raise ValueError(f"{width}x{height} is more than {MAX_ASPECT} times as long as it is wide; crop it")
