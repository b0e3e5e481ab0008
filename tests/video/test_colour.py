import av
import numpy as np
import pytest
from PIL import Image

from footage import BLUE, RED, encode, numbered_frames, numbers_in
from unite_sdk.video.decode import decode
from unite_sdk.video.identity import Video
from unite_sdk.video.pixels import Resizer

FRAMES = numbered_frames(12)
BT709_TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])


def read(path):
    return decode(Video(path), np.arange, 96).frames


def tagged(**tags):
    return lambda stream: [setattr(stream.codec_context, name, value) for name, value in tags.items()]


def colour_error(frames):
    return np.abs(frames[:, 80, [20, 140]].astype(int) - [RED, BLUE]).max()


def hlg(nits):
    scene = (nits / 1000) ** (1 / 1.2)
    logarithm = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), logarithm)


def pq(nits):
    power = (nits / 10_000) ** (2610 / 16384)
    return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)


def write_hdr(path, nits, transfer):
    signal = (65535 * {16: pq, 18: hlg}[transfer](nits)).round().astype(np.uint16)
    return encode(path, signal, pixels="yuv420p10le", setup=tagged(color_trc=transfer, color_primaries=9), crf="5")


@pytest.mark.parametrize("transfer", [16, 18], ids=["PQ", "HLG"])
def test_hdr_is_tone_mapped(tmp_path, transfer):
    frames = read(write_hdr(tmp_path / "a.mov", 203 * (FRAMES / 255) ** 2.4 @ BT709_TO_BT2020.T, transfer))
    assert numbers_in(frames) == list(range(12))
    assert colour_error(frames) <= 6
    highlights = np.ones((3, 96, 96, 3)) * np.array([203, 400, 1000])[:, None, None, None]
    white, brighter, brightest = read(write_hdr(tmp_path / "b.mov", highlights, transfer))[:, 0, 0, 0]
    assert 235 < white < brighter < brightest


@pytest.mark.parametrize("tags", [{"colorspace": 8}, {"colorspace": 10}, {"colorspace": 14}, {"color_trc": 9}])
def test_ordinary_video_with_an_odd_tag(tmp_path, tags):
    path = encode(tmp_path / "a.mp4", FRAMES, setup=tagged(**tags))
    assert colour_error(read(path)) <= 4


def test_real_ycgco():
    red, green, blue = np.moveaxis(FRAMES[0].astype(float), -1, 0)
    planes = [(red + 2 * green + blue) / 4, (2 * green - red - blue) / 4 + 128, (red - blue) / 2 + 128]
    frame = av.VideoFrame.from_ndarray(np.array(planes).astype(np.uint8), "yuv444p")
    frame.colorspace, frame.color_range = 8, 2
    assert colour_error(Resizer(96)(frame)[None]) <= 2


@pytest.mark.parametrize("form", ["png", "tiff", "pgm", "mkv"])
def test_thermal_counts_fill_the_scale_once_for_the_whole_clip(tmp_path, form):
    counts = 7900 + FRAMES[..., 1].astype(np.uint16) + 20 * np.arange(12, dtype=np.uint16)[:, None, None]
    counts[:, 0, :2] = 0, 65535  # a dead pixel and a stuck one
    if form == "mkv":
        path = encode(tmp_path / "a.mkv", counts, "ffv1", "gray16le")
    else:
        path = tmp_path
        for number, picture in enumerate(counts):
            Image.fromarray(picture).save(path / f"{number}.{form}")
    frames = read(path)
    expected = (counts[:, 1:] - 7900) * (255 / 475)
    assert np.abs(frames[:, 1:, :, 0] - expected).max() <= 1
    assert (decode(Video(path), lambda _: np.array([7]), 96).frames == frames[7]).all()
