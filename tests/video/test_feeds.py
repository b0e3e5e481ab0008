import socket
import threading
import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice

import av
import numpy as np
import pytest

import footage
import live
from services import MediaMtx, free_port
from streaming import Camera, Freeze, Publisher
from unite_sdk.errors import VideoError
from unite_sdk.video import feeds
from unite_sdk.video import live as live_module
from unite_sdk.video.live import BEHIND, live_frames
from unite_sdk.video.observer import Plan
from unite_sdk.video.streams import Source, sample_source

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
scene = live.scene
started = live.started


def samples_of(url, count=None, step=0.24, **changes):
    with closing(sample_source(replace(Source.of(url), **changes), Plan(step, 4, 32), 1)) as samples:
        return list(islice(samples, count))


def published(video, server, transport="tcp"):
    publisher = Publisher(video, f"{server.url}/door", transport)
    live.wait_for(lambda: len(publisher.captures) > 8)
    return publisher


def test_mjpeg_at_five_frames_a_second_keeps_its_length(tmp_path, started):
    frames = footage.numbered_frames(16)
    video = footage.encode(tmp_path / "a.mov", frames, "mjpeg", "yuvj420p", stamps=range(0, 80, 5))
    with feeds.open_feed("", started(Camera(video, "mjpeg")).url, None) as feed:
        assert not feed.is_recording()
        picked = list(live_frames(feed, 1, keeps_packets=False))
    numbers = [footage.numbers_in(each.frame.to_ndarray(format="rgb24")) for each in picked[:3]]
    assert numbers == pytest.approx([0, 5, 10], abs=2)


@pytest.mark.parametrize("states_length", [True, False])
@pytest.mark.parametrize("name", ["a.ts", "a.mp4"])
def test_a_file_over_http_is_a_recording(tmp_path, name, states_length):
    class Files(SimpleHTTPRequestHandler):
        def send_header(self, keyword, value):
            if states_length or keyword != "Content-Length":
                super().send_header(keyword, value)

    muxer = {"movflags": "frag_keyframe+empty_moov"} if name == "a.mp4" else {}
    live.write_scene(tmp_path / name, muxer=muxer, bf="2")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=tmp_path)) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        samples = samples_of(f"http://127.0.0.1:{server.server_port}/{name}")
    assert not any(sample.is_live for sample in samples)
    assert [sample.time for sample in samples] == pytest.approx(np.arange(0, live.SECONDS, 0.24))


def test_a_fragmented_mp4_at_its_own_pace_is_live(scene, started):
    assert samples_of(started(Camera(scene, "mp4")).url, 1)[0].is_live


@pytest.mark.parametrize(
    ("options", "skips"), [({"bf": "0"}, True), ({"bf": "2"}, False), ({"bf": "0", "intra-refresh": "1"}, False)]
)
def test_only_frames_that_no_sample_needs_go_undecoded(tmp_path, started, monkeypatch, options, skips):
    def counted(feed, time, packet):
        calls.append(time)
        return decode(feed, time, packet)

    calls = []
    decode = live_module._decoded
    monkeypatch.setattr(live_module, "_decoded", counted)
    video = footage.encode(tmp_path / "a.mp4", footage.numbered_frames(100), **options)
    with feeds.open_feed("", started(Camera(video, speed=4)).url, None) as feed:
        picked = [each.frame.to_ndarray(format="rgb24") for each in live_frames(feed, 0.7, keeps_packets=False)]
    originals = [pixels for _, pixels in live.frames_in(video)]
    assert len(picked) >= 5
    assert all(np.array_equal(pixels, originals[footage.numbers_in(pixels)]) for pixels in picked)
    assert (len(calls) < footage.numbers_in(picked[-1])) == skips


def test_a_silent_stream_is_given_up(scene, started, monkeypatch):
    monkeypatch.setattr(feeds, "TIMEOUT_SECONDS", 3)
    with pytest.raises(VideoError, match="no picture came"):
        samples_of(started(Camera(scene, speed=4, freeze=Freeze(3, 8))).url)


def test_a_slow_decoder_skips_to_a_keyframe_and_says_so(scene, started, monkeypatch):
    monkeypatch.setattr(feeds, "_BACKLOG_SECONDS", 0.3)
    with feeds.open_feed("", started(Camera(scene, loops=True)).url, None) as feed:
        frames = live_frames(feed, 0.08, keeps_packets=False)
        next(frames)
        live.wait_for(lambda: feed.overflows)
        time.sleep(1)
        resumed = next(each for each in frames if each.gap)
    assert (resumed.gap.reason, resumed.frame.key_frame) == (BEHIND, True)
    assert resumed.gap.dropped >= 10


@live.needs("openssl")
def test_https_trusts_the_system_and_a_cameras_own_certificate(scene, tmp_path, started, monkeypatch):
    own, unnamed = live.certificate(tmp_path, "own", "-addext", "basicConstraints=CA:FALSE")
    root, named = live.certificate(tmp_path, "root", "-addext", "subjectAltName=IP:127.0.0.1")
    camera, public = (started(Camera(scene, speed=4, tls=context)) for context in (unnamed, named))
    for ca_file in (None, root):
        with pytest.raises(VideoError, match=r"not trusted.*--ca-file"):
            samples_of(camera.url, 1, ca_file=ca_file)
    assert samples_of(camera.url, 1, ca_file=own)
    monkeypatch.setenv("SSL_CERT_FILE", str(root))
    assert samples_of(public.url, 1, ca_file=own)
    with pytest.raises(VideoError, match="mismatch"):
        samples_of(public.url.replace("127.0.0.1", "localhost"), 1)


@live.needs("mediamtx")
@pytest.mark.parametrize(("offered", "used"), [(["udp", "tcp"], "TCP"), (["udp"], "UDP")])
def test_rtsp_prefers_tcp(scene, tmp_path, started, offered, used):
    server = started(MediaMtx(tmp_path, rtspTransports=offered))
    assert samples_of(started(published(scene, server, "udp")).url, 1)[0].is_live
    assert f"reading from path 'door', with {used}" in server.log.read_text()


@live.needs("mediamtx", "openssl")
def test_rtsps_and_hls_take_a_cameras_own_certificate(scene, tmp_path, started):
    own, _ = live.certificate(tmp_path, "own")
    ports = {"rtsps": free_port(), "hls": free_port()}
    settings = {"rtspTransports": ["tcp"], "rtspEncryption": "optional", "hls": True, "hlsEncryption": True}
    settings |= {f"{name}Address": f"127.0.0.1:{port}" for name, port in ports.items()}
    for name in ("rtsp", "hls"):
        settings |= {f"{name}ServerCert": str(own), f"{name}ServerKey": str(own.with_suffix(".key"))}
    server = started(MediaMtx(tmp_path, "p@ss#+", hlsVariant="mpegts", hlsAlwaysRemux=True, **settings))
    started(published(scene, server))
    for url in (
        "rtsps://viewer:p@ss#+@127.0.0.1:{rtsps}/door",
        "https://viewer:p@ss#+@127.0.0.1:{hls}/door/index.m3u8",
    ):
        assert samples_of(url.format(**ports), 1, ca_file=own)[0].is_live


def test_a_protocol_that_pyav_lacks_is_explained():
    with socket.socket(type=socket.SOCK_DGRAM) as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(VideoError) as failure:
            samples_of(f"srt://127.0.0.1:{ours.getsockname()[1]}")
    if "libsrt" in av._core.library_meta["libavformat"]["configuration"]:
        pytest.skip("this PyAV has SRT")
    assert "cannot read srt://" in str(failure.value)
