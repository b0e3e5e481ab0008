"""The one resizer: a decoded frame to an upright, proportioned RGB array."""

import math
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Final

import numpy as np
from av import VideoFrame
from av.filter import Graph
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream
from numpy.typing import NDArray

from unite_sdk.video import colour
from unite_sdk.video.areas import WHOLE, Box

Pixels = NDArray[np.uint8]

RESIZE: Final = "swscale-area"
MAX_PIXELS = 40_000_000  # 8K is 35 million
MAX_ASPECT = 16
_SQUARE_WITHIN = 0.03
# Area averaging, full chroma and exact rounding, which dark footage needs. PyAV 17 has no names for the last two.
_SWSCALE_FLAGS = 0x20 | 0x2000 | 0x40000


class Resizer:
    """Scales one video's frames, or one `box` of them. The first fixes the shape, so a later size change is harmless.

    Only helper processes use `threads`: after a threaded scaler has run, a forked child hangs.
    """

    def __init__(
        self, short_side: int, pixel_aspect: Fraction = Fraction(1), threads: int = 1, box: Box | None = None
    ) -> None:
        self._box = box
        self._short_side = short_side
        self._pixel_aspect = pixel_aspect
        self._threads = threads
        self._reformatter = VideoReformatter()
        self._stored_size: tuple[int, int] | None = None
        self._orientation = Orientation()
        self._levels: colour.Levels | None = None
        self.upright_size = (0, 0)
        """Width and height on screen, before scaling."""

    def __call__(self, frame: VideoFrame) -> Pixels:
        if self._stored_size is None:
            self._orientation = Orientation.of(frame)
            self.upright_size = upright_size(frame, self._pixel_aspect, self._box)
            check_size(*upright_size(frame, self._pixel_aspect))
            width, height = _stored_size(frame, self._pixel_aspect, self._box)
            if self._box and abs(width - height) < _SQUARE_WITHIN * height:
                width = height  # its crops would all be the same, but for rounding
            scale = self._short_side / min(width, height)
            self._stored_size = int(width * scale), int(height * scale)
        return self._orientation.upright(self._rgb(frame))

    def _rgb(self, frame: VideoFrame) -> Pixels:
        if colour.is_thermal(frame):  # a live stream or a lone picture: only the first frame can set the levels
            self._levels = self._levels or colour.Levels.of([frame])
            frame = VideoFrame.from_ndarray(self._levels.grey(frame), "gray")
        elif colour.is_ycgco(frame):
            frame = VideoFrame.from_ndarray(colour.from_ycgco(frame), "rgb24")
        colour.clear_odd_tags(frame)
        if colour.is_hdr(frame):
            # Planar, since the scaler's packed 16-bit output has wrong colours at some sizes.
            return colour.tone_mapped(self._scaled(frame, "gbrp16le"), frame)
        return self._scaled(frame, "rgb24")

    def _scaled(self, frame: VideoFrame, form: str) -> np.ndarray:
        assert self._stored_size
        if self._box:
            frame = _cropped(frame, self._orientation.stored(self._box))
        options = {"interpolation": _SWSCALE_FLAGS, "threads": self._threads}
        return self._reformatter.reformat(frame, *self._stored_size, form, **options).to_ndarray()


@dataclass(frozen=True)
class Orientation:
    """One of the eight ways to turn and mirror a stored picture."""

    is_transposed: bool = False
    row_step: int = 1
    column_step: int = 1

    @classmethod
    def of(cls, frame: VideoFrame) -> "Orientation":
        """The display matrix moves the point (x, y) to (ax + cy, bx + dy)."""
        try:
            matrix = frame.side_data.get("DISPLAYMATRIX")
            a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else struct.unpack_from("5i", bytes(matrix))
        except ValueError:  # side data that this PyAV has no name for
            angle = math.radians(frame.rotation)
            a, b, c, d = math.cos(angle), -math.sin(angle), math.sin(angle), math.cos(angle)
        is_transposed = abs(b) > abs(a)
        down, across = (b, c) if is_transposed else (d, a)
        return cls(is_transposed, -1 if down < 0 else 1, -1 if across < 0 else 1)

    def upright(self, picture: Pixels) -> Pixels:
        return (picture.swapaxes(0, 1) if self.is_transposed else picture)[:: self.row_step, :: self.column_step]

    def stored(self, box: Box) -> Box:
        """Where a box of the upright picture lies in the stored one."""
        left, right = (box.left, box.right) if self.column_step > 0 else (1 - box.right, 1 - box.left)
        top, bottom = (box.top, box.bottom) if self.row_step > 0 else (1 - box.bottom, 1 - box.top)
        return Box(top, left, bottom, right) if self.is_transposed else Box(left, top, right, bottom)


def upright_size(frame: VideoFrame, pixel_aspect: Fraction, box: Box | None = None) -> tuple[int, int]:
    """The width and height on screen of the frame, or of a box in it."""
    width, height = map(round, _stored_size(frame, pixel_aspect, box))
    return (height, width) if Orientation.of(frame).is_transposed else (width, height)


def _stored_size(frame: VideoFrame, pixel_aspect: Fraction, box: Box | None) -> tuple[Fraction, Fraction]:
    _, _, width, height = _in_pixels(frame, Orientation.of(frame).stored(box or WHOLE))
    return width * pixel_aspect, Fraction(height)


def _in_pixels(frame: VideoFrame, box: Box) -> tuple[int, int, int, int]:
    """Left, top, width and height."""
    width = min(max(round(box.width * frame.width), 2), frame.width)
    height = min(max(round(box.height * frame.height), 2), frame.height)
    return round(box.left * frame.width), round(box.top * frame.height), width, height


def _cropped(frame: VideoFrame, box: Box) -> VideoFrame:
    """Copies no pixels, whatever their format."""
    left, top, width, height = _in_pixels(frame, box)
    graph = Graph()
    graph.threads = 1
    source = graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1))
    crop = graph.add("crop", f"{width}:{height}:{left}:{top}")
    graph.link_nodes(source, crop, graph.add("buffersink")).configure()
    graph.vpush(frame)
    return graph.vpull()


def frame_of(picture: Pixels) -> VideoFrame:
    return VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")


def resize_arrays(frames: Iterable[Pixels], short_side: int, box: Box | None = None) -> Pixels:
    resize = Resizer(short_side, box=box)
    return np.stack([resize(frame_of(frame)) for frame in frames])


def pixel_aspect(stream: VideoStream) -> Fraction:
    ratio = stream.sample_aspect_ratio
    return Fraction(ratio.numerator, ratio.denominator) if ratio else Fraction(1)


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"{width}x{height} is over the limit of {MAX_PIXELS // 10**6} megapixels; scale it down")
    if max(width, height) > MAX_ASPECT * min(width, height):
        raise ValueError(f"{width}x{height} is more than {MAX_ASPECT} times as long as it is wide; crop it")
