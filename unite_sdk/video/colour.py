"""Bring HDR, thermal and oddly tagged frames to the 8-bit RGB that the models know."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
from av import VideoFrame
from av.video.reformatter import ColorRange
from numpy.typing import NDArray

# Tags, as numbered in ITU-T H.273.
_UNSPECIFIED, _YCGCO, _BT2020, _PQ, _HLG = 2, 8, 9, 16, 18
_SCALER_MATRICES = {0, 1, 2, 4, 5, 6, 7, 9}
_SCALER_PRIMARIES = {1, 2, *range(4, 13), 22}
_SCALER_TRANSFERS = {1, 2, *range(4, 9), *range(11, 19)}

_WHITE_NITS = 203  # HDR's reference white, in ITU-R BT.2408
_KNEE = 0.75  # of that white; brighter light is squeezed into what is left
_DISPLAY_GAMMA = 2.4
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)

_THERMAL_FORMATS = ("gray12", "gray14", "gray16")
_OUTLIERS = 0.001  # at each end: dead and stuck pixels
_LEAST_COUNTS = 128  # a narrower range is an empty scene, whose noise must not fill the scale


def is_hdr(frame: VideoFrame) -> bool:
    return frame.color_trc in (_PQ, _HLG)


def tone_mapped(signal: np.ndarray, frame: VideoFrame) -> NDArray[np.uint8]:
    """From the HDR frame's 16-bit RGB."""
    light = _light_table(frame.color_trc)[signal]
    if frame.color_primaries in (_BT2020, _UNSPECIFIED):
        light = (light @ _BT2020_TO_BT709.T).clip(0)
    # All channels are scaled as the brightest is, so that a highlight keeps its hue.
    peak = np.maximum(np.maximum(light[..., 0], light[..., 1]), light[..., 2]).clip(_KNEE)
    excess = (peak - _KNEE) / (1 - _KNEE)
    light *= ((_KNEE + (1 - _KNEE) * excess / (1 + excess)) / peak)[..., None]
    return (255 * light ** (1 / _DISPLAY_GAMMA)).round().astype(np.uint8)


@cache
def _light_table(transfer: int) -> NDArray[np.float32]:
    """Each 16-bit signal's light as a share of reference white, by ITU-R BT.2100. HLG is shown at 1,000 nits."""
    signal = np.linspace(0, 1, 1 << 16)
    if transfer == _PQ:
        power = signal ** (1 / 78.84375)
        nits = 10_000 * ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
    else:
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        nits = 1000 * scene**1.2
    return (nits / _WHITE_NITS).astype(np.float32)


def is_ycgco(frame: VideoFrame) -> bool:
    """Only at full chroma, which is what YCgCo is used for. On other video the tag is a camera's slip."""
    return frame.colorspace == _YCGCO and frame.format.name.startswith(("yuv444", "yuvj444"))


def from_ycgco(frame: VideoFrame) -> NDArray[np.uint8]:
    bits = frame.format.components[0].bits
    sample = "u1" if bits == 8 else "<u2"
    planes = [np.frombuffer(bytes(plane), sample).reshape(frame.height, -1) for plane in frame.planes]
    luma, green, orange = (plane[:, : frame.width] / np.float32(1 << bits - 8) for plane in planes)
    green, orange = green - 128, orange - 128
    if frame.color_range != ColorRange.JPEG:
        luma, green, orange = (luma - 16) * 255 / 219, green * 255 / 219, orange * 255 / 219
    rgb = np.stack([luma - green + orange, luma + green, luma - green - orange], axis=-1)
    return rgb.round().clip(0, 255).astype(np.uint8)


def clear_odd_tags(frame: VideoFrame) -> None:
    """The scaler refuses a frame with a tag that it does not know. Players take such a frame for ordinary video."""
    if frame.colorspace not in _SCALER_MATRICES:
        frame.colorspace = _BT2020 if frame.color_primaries == _BT2020 else _UNSPECIFIED
    if frame.color_primaries not in _SCALER_PRIMARIES:
        frame.color_primaries = _UNSPECIFIED
    if frame.color_trc not in _SCALER_TRANSFERS:
        frame.color_trc = _UNSPECIFIED


def is_thermal(frame: VideoFrame) -> bool:
    """Deep grey holds a sensor's counts, of which a scene uses only a narrow range."""
    return frame.format.name.startswith(_THERMAL_FORMATS)


@dataclass(frozen=True)
class Levels:
    """The counts that become black and white. One pair serves a whole video, so that its frames can be compared."""

    black: float
    white: float

    @classmethod
    def of(cls, frames: Iterable[VideoFrame]) -> "Levels":
        ends = [np.quantile(frame.to_ndarray(), [_OUTLIERS, 1 - _OUTLIERS]) for frame in frames]
        # A frame that the sensor blanked, as it does to calibrate, says nothing about the scene.
        ends = [pair for pair in ends if pair[0] < pair[1]] or ends
        black, white = float(np.min(ends)), float(np.max(ends))
        margin = max(_LEAST_COUNTS - (white - black), 0) / 2
        return cls(black - margin, white + margin)

    def grey(self, frame: VideoFrame) -> NDArray[np.uint8]:
        shares = (frame.to_ndarray().astype(np.float32) - self.black) / (self.white - self.black)
        return (255 * shares.clip(0, 1)).round().astype(np.uint8)
