import json
import struct
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from footage import BLUE, RED, encode, numbered_frames, numbers_in
from unite_sdk.datasets.discovery import find_videos
from unite_sdk.errors import VideoError
from unite_sdk.video import containers, index
from unite_sdk.video.decode import decode
from unite_sdk.video.identity import Video
from unite_sdk.video.sampling import even_positions
from unite_sdk.video.workers import isolated

FRAMES = numbered_frames(48)
EIGHT = [0, 7, 13, 20, 27, 34, 40, 47]
EVERY_FRAME = 10_000
AWKWARD = Path(__file__).parents[3] / "shared/data/awkward"


def read(path, limit=8, **times):
    return decode(Video(path, **times), partial(even_positions, limit=limit), 96).frames


def assert_upright_and_true(frames, numbers=EIGHT, colour_error=4):
    assert frames.shape[1:] == (96, 160, 3)
    assert numbers_in(frames) == numbers
    assert np.abs(frames[:, 80, [20, 140]].astype(int) - [RED, BLUE]).max() <= colour_error


def bt709(stream):
    stream.codec_context.colorspace = 1


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("plain.mp4", {}),
        ("open_gop.mp4", {"x264-params": "open-gop=1:scenecut=0:bframes=3:b-adapt=0"}),
        ("fragmented.mp4", {"muxer": {"movflags": "frag_keyframe+empty_moov"}}),
        ("bt709.mp4", {"setup": bt709}),
        ("ten_bit.mp4", {"codec": "libx265", "pixels": "yuv420p10le", "x265-params": "log-level=none"}),
        ("av1.mp4", {"codec": "libsvtav1"}),
        ("no_count.mkv", {}),
        ("no_duration.mkv", {"muxer": {"live": "1"}}),
        ("vp9.webm", {"codec": "libvpx-vp9"}),
        ("late_start.ts", {"stamps": range(250, 298)}),
        ("b_frames.avi", {}),
        ("xvid.avi", {"codec": "mpeg4", "bf": "2", "b": "4M"}),
        ("interlaced.ts", {"flags": "+ildct+ilme"}),
        ("dvd.mpg", {"codec": "mpeg2video", "bf": "2", "qmax": "2"}),
        ("mjpeg.avi", {"codec": "mjpeg", "pixels": "yuvj420p", "qmax": "2"}),
        ("a.wmv", {"codec": "wmv2", "qmax": "2"}),
        ("a.flv", {}),
        ("intra_refresh.mp4", {"x264-params": "intra-refresh=1:bframes=0"}),
        ("raw.h264", {}),
        ("raw.264", {}),
        ("raw.h265", {"codec": "libx265", "x265-params": "log-level=none"}),
        ("raw.hevc", {"codec": "libx265", "x265-params": "log-level=none"}),
        ("raw.m2v", {"codec": "mpeg2video", "bf": "2", "qmax": "2"}),
        ("raw.mjpeg", {"codec": "mjpeg", "pixels": "yuvj420p", "qmax": "2"}),
        ("raw.y4m", {"codec": "rawvideo"}),
        ("shared_packets.vob", {"form": "vob"}),
        ("shared_packets.mpg", {"form": "vob", "bf": "0"}),
        ("a: [odd] café%d.MOV", {}),
    ],
)
def test_every_format_gives_the_same_frames(tmp_path, name, options):
    path = encode(tmp_path / f"clip{Path(name).suffix}", FRAMES, **options).rename(tmp_path / name)
    assert_upright_and_true(read(path))
    whole = decode(Video(path), np.arange, 96)
    assert numbers_in(whole.frames) == list(range(48))
    assert (whole.seconds, whole.warning) == (pytest.approx(48 / 25, abs=0.05), None)
    assert Video(path) in find_videos(tmp_path)


def test_raw_mjpeg_with_large_frames_is_a_video_but_one_picture_is_not(tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(256, size=(480, 800, 3), dtype=np.uint8)).save(tmp_path / "a.jpg")
    picture = (tmp_path / "a.jpg").read_bytes()
    (tmp_path / "a.mjpeg").write_bytes(3 * picture)
    assert len(read(tmp_path / "a.mjpeg")) == 3
    (tmp_path / "a.mjpeg").write_bytes(picture)
    with pytest.raises(VideoError, match="not a video"):
        read(tmp_path / "a.mjpeg")


def test_a_dahua_recording(tmp_path):
    content = b""
    with av.open(str(encode(tmp_path / "a.h264", FRAMES, bf="0"))) as raw:
        for number, packet in enumerate(packet for packet in raw.demux() if packet.size):
            extension = bytes([0x80, 0, 160 // 8, 96 // 8, 0x81, 0, 8, 25])  # the size, H.264 and the rate
            length = 24 + len(extension) + packet.size + 8
            date = 24 << 26 | 1 << 22 | 1 << 17 | number // 25
            kind = 0xFD if packet.is_keyframe else 0xFC
            head = struct.pack("<4s4B3IH2B", b"DHAV", kind, 0, 0, 0, number, length, date, 40 * number, 8, 0)
            content += head + extension + bytes(packet) + struct.pack("<4sI", b"dhav", length)
    (tmp_path / "a.dav").write_bytes(content)
    assert Video(tmp_path / "a.dav") in find_videos(tmp_path)
    assert_upright_and_true(read(tmp_path / "a.dav"))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.avi", {"codec": "mpeg4", "bf": "2"}),
        ("a.avi", {"x264-params": "open-gop=1:scenecut=0:b-adapt=0"}),
        ("a.mpg", {"codec": "mpeg2video", "bf": "2"}),
        ("a.hevc", {"codec": "libx265", "x265-params": "log-level=none:b-adapt=0:scenecut=0"}),
        ("a.mp4", {"x264-params": "intra-refresh=1:bframes=0:scenecut=0"}),
    ],
)
def test_every_frame_around_a_keyframe_is_reached_exactly(tmp_path, monkeypatch, name, options):
    monkeypatch.setattr(index, "_READ_THROUGH_FRAMES", 0)
    video = Video(encode(tmp_path / name, numbered_frames(250), **options))
    for position in range(120, 146):
        positions = np.array([position, position + 100])
        decoded = decode(video, lambda _, at=positions: at, 32)
        assert (numbers_in(decoded.frames), decoded.warning) == (positions.tolist(), None)


@pytest.mark.parametrize("backwards", [1, -1])
@pytest.mark.parametrize("turns", [0, 1, 2, 3])
def test_turns_and_mirrors_are_applied(tmp_path, turns, backwards):
    stored = np.rot90(FRAMES, -turns, (1, 2))[:, :, ::backwards]
    path = encode(tmp_path / "a.mp4", stored, muxer={"movflags": "faststart"})
    cos, sin = [(1, 0), (0, 1), (-1, 0), (0, -1)][turns]
    content = bytearray(path.read_bytes())
    matrix = backwards * cos << 16, backwards * -sin << 16, 0, sin << 16, cos << 16
    struct.pack_into(">5i", content, content.index(b"tkhd") + 44, *matrix)
    path.write_bytes(content)
    assert_upright_and_true(read(path))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_pictures_own_orientation_is_applied(tmp_path, orientation):
    if orientation in {2, 4, 5, 7} and av.__version__.startswith("17."):
        pytest.skip("this PyAV shows no side data of a picture with EXIF")
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    for name in ("1.jpg", "2.jpg"):
        Image.fromarray(FRAMES[37]).save(tmp_path / name, exif=tags, quality=95)
    with Image.open(tmp_path / "1.jpg") as picture:
        assert np.abs(read(tmp_path)[0] - np.asarray(ImageOps.exif_transpose(picture), int)).mean() < 3


@pytest.mark.parametrize(
    "name",
    [
        lambda number: f"{1_700_000_000 + number / 20}.png",
        lambda number: f"t{number / 8:g}s.png",
        lambda number: f"{number / 20:.3f}.png",
        lambda number: f"take.1.{number}.png",
        lambda number: f"{1_700_000_000 + number // 20}.{number % 20 * 50_000_000}.png",  # nanoseconds, unpadded
    ],
)
def test_frames_named_by_their_time_are_in_order(tmp_path, name):
    for number, frame in enumerate(FRAMES):
        Image.fromarray(frame).save(tmp_path / name(number))
    assert numbers_in(read(tmp_path, limit=EVERY_FRAME)) == list(range(48))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.flv"])
@pytest.mark.parametrize("gop", ["open-gop=0", "open-gop=1"])
def test_far_apart_frames_are_reached_exactly_by_seeking(tmp_path, monkeypatch, name, gop):
    monkeypatch.delattr(containers.VideoFile, "_from_the_start")
    frames = numbered_frames(256)
    path = encode(tmp_path / name, np.concatenate([frames] * 3), **{"x264-params": f"{gop}:scenecut=0:b-adapt=0"})
    for offset in range(12):
        positions = np.array([130, 400, 750]) + offset
        assert numbers_in(decode(Video(path), lambda _, at=positions: at, 96).frames) == (positions % 256).tolist()


@pytest.mark.parametrize("seeks_work", [True, False])
@pytest.mark.parametrize(("name", "options"), [("a.ts", {}), ("a.avi", {"codec": "mpeg4", "bf": "2"}), ("b.avi", {})])
def test_seeking_gives_the_frames_that_reading_through_does(tmp_path, monkeypatch, name, options, seeks_work):
    path = encode(tmp_path / name, np.tile(numbered_frames(256, 32, 16), (13, 1, 1, 1)), **options)
    seek, landings = containers.VideoFile._seek, []

    def spied(*arguments):
        landings.append(seek(*arguments))
        return landings[-1] if seeks_work else None

    def numbers():
        return numbers_in(decode(Video(path), lambda _: np.array([5, 1000, 2001, 3300]), 16).frames)

    monkeypatch.setattr(containers.VideoFile, "_seek", spied)
    sought = numbers()
    assert [bool(landing) for landing in landings] == [True] * (3 if seeks_work else 1)
    monkeypatch.setattr(containers, "_SEEK_DISTANCE", EVERY_FRAME)
    assert sought == numbers() == [5, 1000 % 256, 2001 % 256, 3300 % 256]


def test_a_title_that_is_not_utf8_is_harmless(tmp_path):
    path = encode(tmp_path / "a.avi", FRAMES, setup=lambda stream: stream.container.metadata.update(title="cafe!"))
    path.write_bytes(path.read_bytes().replace(b"cafe!", b"caf\xe9!"))
    assert_upright_and_true(read(path))


@pytest.mark.parametrize("size", [(64, 48), (96, 96), (322, 242), (270, 480), (1920, 1080)])
def test_threads_change_no_pixel(tmp_path, size):
    noise = np.random.default_rng(0).integers(256, size=(2, *size[::-1], 3), dtype=np.uint8)
    video = Video(encode(tmp_path / "a.mp4", noise, preset="ultrafast"))
    alone, *threaded = (isolated(decode, video, np.arange, 96, threads).frames for threads in (1, 3, 16))
    assert (threaded == alone).all()


def test_gif(tmp_path):
    first, *rest = map(Image.fromarray, FRAMES)
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest, duration=40)
    assert_upright_and_true(read(tmp_path / "a.gif"))


def test_anamorphic_pixels_are_stretched(tmp_path):
    def wide(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    assert_upright_and_true(read(encode(tmp_path / "a.mp4", FRAMES[:, :, ::2], setup=wide)))


def test_a_variable_rate_is_sampled_evenly_in_time(tmp_path):
    path = encode(tmp_path / "a.mkv", FRAMES[:9], stamps=[0, 1, 2, 3, 4, 5, 6, 20, 40])
    assert numbers_in(read(path, limit=EVERY_FRAME)) == [0, 5, 6, 6, 7, 7, 7, 7, 8]


def test_a_header_that_overstates_the_count(tmp_path):
    path = encode(tmp_path / "a.avi", FRAMES)
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.index(b"strh") + 40, 500)
    path.write_bytes(content)
    with av.open(str(path)) as container:
        assert container.streams.video[0].frames == 500
    assert_upright_and_true(read(path))


def test_an_mp4_trimmed_between_keyframes_hides_the_trimmed_frames(tmp_path):
    path = encode(tmp_path / "a.mp4", FRAMES, stamps=range(-5, 43))
    assert numbers_in(read(path, limit=EVERY_FRAME)) == list(range(5, 48))


@pytest.mark.parametrize("second_start", [24, 0])
def test_joined_recordings_may_change_size_and_restart_the_clock(tmp_path, second_start):
    first = encode(tmp_path / "1.ts", FRAMES[:24], bf="0")
    larger = numbered_frames(48, 320, 192)[24:]
    second = encode(tmp_path / "2.ts", larger, stamps=range(second_start, second_start + 24), bf="0")
    (tmp_path / "both.ts").write_bytes(first.read_bytes() + second.read_bytes())
    assert_upright_and_true(read(tmp_path / "both.ts"))


def test_times_cut_a_clip_from_a_recording(tmp_path):
    path = encode(tmp_path / "a.mp4", FRAMES)
    assert numbers_in(read(path, limit=EVERY_FRAME, start=0.6, end=1.0)) == list(range(15, 25))
    with pytest.raises(VideoError, match="does not cover"):
        read(path, start=1, end=30)


@pytest.mark.parametrize("suffix", ["png", "JPG"])
def test_a_folder_of_numbered_frames(tmp_path, suffix):
    for number, frame in enumerate(FRAMES):
        Image.fromarray(frame).save(tmp_path / f"img_{number}.{suffix}", quality=95)
    Image.fromarray(FRAMES[0]).save(tmp_path / "cover.png")
    assert_upright_and_true(read(tmp_path))


def test_4k_is_scaled_as_it_is_decoded(tmp_path):
    path = encode(tmp_path / "a.mp4", numbered_frames(3, 3840, 2304), preset="ultrafast")
    assert_upright_and_true(read(path), [0, 1, 2])


@pytest.mark.parametrize(("content", "reason"), [(b"", "empty"), (b"notes\n" * 99, "not a video"), (None, "no such")])
def test_a_file_that_is_no_video_is_named(tmp_path, content, reason):
    if content is not None:
        (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(VideoError, match=rf"a\.mp4: .*{reason}"):
        read(tmp_path / "a.mp4")


def test_sound_without_a_picture(tmp_path):
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("aac", 8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 4096), np.float32), "fltp", "mono")
        frame.sample_rate = 8000
        container.mux([*stream.encode(frame), *stream.encode()])
    with pytest.raises(VideoError, match="no picture"):
        read(tmp_path / "a.mp4")


def test_a_playlist_cannot_open_another_file(tmp_path):
    encode(tmp_path / "private.mp4", FRAMES)
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    with pytest.raises(VideoError, match="not a video"):
        read(tmp_path / "a.mp4")


def test_limits_are_refused_before_decoding(tmp_path, monkeypatch):
    huge = encode(tmp_path / "huge.mp4", np.zeros((1, 6400, 6400, 3), np.uint8), preset="ultrafast")
    with pytest.raises(VideoError, match="40 megapixels"):
        read(huge)
    monkeypatch.setattr(index, "MAX_FRAMES", 40)
    with pytest.raises(VideoError, match="limit of 40 frames"):
        read(encode(tmp_path / "long.mp4", FRAMES))


@pytest.mark.skipif(not AWKWARD.exists(), reason="the shared measurement data is absent")
def test_files_from_other_encoders():
    truth = json.loads((AWKWARD / "made/truth.json").read_text())
    for name in ("rot90.mp4", "rot270.mp4", "hevc10.mp4", "offset_start.ts", "no_duration.mkv", "three_frames.mp4"):
        assert_upright_and_true(read(AWKWARD / "made" / name, limit=EVERY_FRAME), list(range(truth[name]["frames"])))
    for path in (AWKWARD / "public").glob("*/*"):
        if path.name != "ac3.mp4":
            everything = read(path, limit=EVERY_FRAME)
            assert (read(path) == everything[even_positions(len(everything), 8)]).all(), path
