"""Files that are damaged or unfinished give what decodes, and say what does not."""

import json
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from footage import encode, numbered_frames, numbers_in, packets_in, wipe
from unite_sdk import Predictor
from unite_sdk.errors import VideoError
from unite_sdk.video.decode import decode
from unite_sdk.video.identity import Video
from unite_sdk.video.pixels import Resizer

FRAMES = numbered_frames(96)
MODEL = Path(__file__).parents[1] / "fixtures/format-2"


def read(path, **times):
    return decode(Video(path, **times), np.arange, 32)


def write(path, **options):
    muxer = {".mp4": {"movflags": "faststart"}, ".mkv": {"cluster_time_limit": "400"}}.get(path.suffix)
    return encode(path, FRAMES, **{"muxer": muxer, "bf": "0", "sc_threshold": "0"} | options)


def cut(path, packet, more=0):
    place, size = packets_in(path)[packet]
    path.write_bytes(path.read_bytes()[: place + size + more])
    return path


@pytest.mark.parametrize("more", [0, 30])
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_cut_file_gives_its_start_and_a_warning(tmp_path, name, more):
    decoded = read(cut(write(tmp_path / name), 74, more))
    count = len(decoded.frames)
    assert 74 <= count <= 76
    assert numbers_in(decoded.frames) == list(range(count))
    assert f"cut short after {count / 25:.2f} s" in decoded.warning
    assert read(tmp_path / name, start=1, end=2).warning is None


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_a_cut_file_with_little_left_is_refused(tmp_path, name):
    noise = np.random.default_rng(0).integers(256, size=(96, 32, 32, 3), dtype=np.uint8)
    path = encode(tmp_path / name, noise, muxer={"movflags": "faststart"} if name == "a.mp4" else None)
    with pytest.raises(VideoError, match="cut short, and too little is left"):
        read(cut(path, 9))


def test_an_unfinished_last_fragment(tmp_path):
    decoded = read(cut(write(tmp_path / "a.mp4", muxer={"movflags": "frag_keyframe+empty_moov"}), 90, more=-3))
    assert numbers_in(decoded.frames) == list(range(90))
    assert "cut short after 3.60 s" in decoded.warning


@pytest.mark.parametrize("lost", [[50], [48], range(40, 56)])
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_damage_in_the_middle_costs_only_its_own_frames(tmp_path, name, lost):
    decoded = read(wipe(write(tmp_path / name), lost))
    assert numbers_in(decoded.frames[[0, -1]]) == [0, 95]
    assert len(set(numbers_in(decoded.frames))) > 40
    assert decoded.seconds == pytest.approx(96 / 25, abs=0.05)
    assert "damaged" in decoded.warning


def test_the_last_good_frame_stands_in_and_the_warning_gives_the_place(tmp_path):
    path = wipe(write(tmp_path / "a.mp4"), range(48, 60))
    decoded = read(path)
    assert numbers_in(decoded.frames) == [*range(48), *[47] * 12, *range(60, 96)]
    assert "damaged between 1.92 s and 2.36 s" in decoded.warning
    assert read(path, start=2.4).warning is None


@pytest.mark.parametrize("lost", [93, 94, 95])
def test_threads_lose_no_more_frames(tmp_path, monkeypatch, lost):
    monkeypatch.setattr("unite_sdk.video.decode._THREADED_PIXELS", 0)
    monkeypatch.setattr("unite_sdk.video.decode.Resizer", lambda side, aspect, *_: Resizer(side, aspect))
    video = Video(wipe(write(tmp_path / "a.mp4", bf="2"), [lost]))
    threaded = decode(video, np.arange, 32, threads=4)
    assert "damaged" in threaded.warning
    assert numbers_in(threaded.frames) == numbers_in(read(video.path).frames)


def test_a_file_that_is_mostly_damage_is_refused(tmp_path):
    with pytest.raises(VideoError, match="too little of it decodes"):
        read(wipe(write(tmp_path / "a.mp4"), range(12, 96)))


def test_a_broken_picture_in_a_folder(tmp_path):
    for number, frame in enumerate(FRAMES[:9]):
        Image.fromarray(frame).save(tmp_path / f"{number}.png")
    (tmp_path / "3.png").write_bytes(b"")
    decoded = read(tmp_path)
    assert numbers_in(decoded.frames) == [0, 1, 2, 2, 4, 5, 6, 7, 8]
    assert "damaged at 0.10 s" in decoded.warning
    for path in tmp_path.iterdir():
        path.write_bytes(b"notes")
    with pytest.raises(VideoError, match=r"0\.png is damaged"):
        read(tmp_path)


@pytest.mark.parametrize("padding", [b"\x7f", bytes.fromhex("000001b6504f")], ids=["one byte", "not coded"])
def test_an_avi_with_more_packets_than_frames_is_intact(tmp_path, padding):
    path = tmp_path / "a.avi"
    with av.open(str(write(tmp_path / "plain.avi", codec="mpeg4"))) as plain, av.open(str(path), "w") as padded:
        stream = padded.add_stream_from_template(plain.streams.video[0])
        packets = [packet for packet in plain.demux() if packet.size]
        time_base = packets[0].time_base
        for number, packet in enumerate(packets + [av.Packet(padding) for _ in range(5)]):
            packet.stream, packet.time_base, packet.pts, packet.dts = stream, time_base, number, number
            padded.mux(packet)
    assert len(packets_in(path)) == 101
    decoded = read(path)
    assert (sorted(set(numbers_in(decoded.frames))), decoded.warning) == (list(range(96)), None)


def test_a_prediction_carries_the_warning(tmp_path):
    predictor = Predictor(MODEL)
    assert "warning" not in predictor.predict(write(tmp_path / "a.mp4")).to_dict()
    answer = predictor.predict(cut(tmp_path / "a.mp4", 74))
    assert answer.label in predictor.classes
    assert "cut short after 3.00 s" in answer.to_dict()["warning"]


def test_watch_covers_a_damaged_file_and_says_so_once(tmp_path, unite):
    status, output, messages = unite("watch", MODEL, wipe(write(tmp_path / "a.mp4"), range(48, 60)), "--json")
    segments = [json.loads(line) for line in output.splitlines()]
    assert (status, segments[0]["start"], segments[-1]["end"]) == (0, 0, 3.84)
    assert ["warning" in segment for segment in segments[::-1]] == [True] + [False] * (len(segments) - 1)
    assert messages.count("a.mp4: it is damaged between") == 1
