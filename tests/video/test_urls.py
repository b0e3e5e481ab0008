import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unite_sdk.common.urls import escape_credentials, redact, redact_url
from unite_sdk.errors import UniteError, VideoError
from unite_sdk.video.streams import Source

URL = "rtsp://me:secret@192.0.2.1/stream"


@pytest.mark.parametrize(
    ("given", "name"),
    [
        (URL, "rtsp://192.0.2.1/stream"),
        (f" {URL} ", "rtsp://192.0.2.1/stream"),
        ("rtsp://me:my secret@cam/Streaming/Channels/101", "rtsp://cam/Streaming/Channels/101"),
        ("rtsp://me:[secret]@cam/h264Preview_01_main", "rtsp://cam/h264Preview_01_main"),
        ("rtsp://me:secret/secret#secret?@cam:554/a", "rtsp://cam:554/a"),
        ("rtsp://me:s@e/c#secret@192.0.2.1/a", "rtsp://192.0.2.1/a"),
        ("rtsp://me:123/secret@[2001:db8::1]/a", "rtsp://[2001:db8::1]/a"),
        ("rtsp://me:secret", "rtsp://***"),  # a space in the password, and no quotes
        ("http://cam/a?key=secret", "http://cam/a"),
        ("rtsp://cam/cam/realmonitor?channel=2&subtype=0&pin=1234", "rtsp://cam/cam/realmonitor?channel=2&subtype=0"),
        ("rtsp://cam/user=me_password=secret_channel=12_stream=0.sdp", "rtsp://cam/?channel=12&stream=0"),
        ("http://cam/a?src=cam2&stream=secret&channel=1234secret", "http://cam/a?src=cam2"),
        ("http://cam/a?u=me@secret&p=secret", "http://***"),
        ("http://cam/a?token=x@secret", "http://***"),
        ("rtsp://cam/user=me_password=secret", "rtsp://cam/"),
        ("rtmp://cam/live/secret", "rtmp://cam/live/***"),
        ("https://cam/9f8e7d6c/index.m3u8", "https://cam/***/index.m3u8"),
        ("https://cam/hls/secret.m3u8", "https://cam/hls/***"),
        ("srt://cam:9000?passphrase=secret", "srt://cam:9000"),
        ("me:secret@192.0.2.1/stream", "192.0.2.1/stream"),
        ("me:secret=secret@cam", "cam"),
        ("//me:secret@cam/a", "***"),
        ("rtsp:/me:secret@cam/a", "rtsp:/cam/a"),
        ("rtsp//me:secret@192.0.2.1/a", "192.0.2.1/a"),
        ("192.0.2.1:554/secret", "192.0.2.1:554/***"),
        ("cam.local/user=me&password=secret", "cam.local/"),
        ("cam/video?password=secret", "cam/video"),
        (f"door: {URL}", "192.0.2.1/stream"),
        ("Door (east)=me:secret@cam/a", "Door (east)"),
    ],
)
def test_a_source_is_named_without_its_secrets(given, name):
    assert Source.of(given).name == name
    assert "secret" not in repr(Source.of(given))


@pytest.mark.parametrize("name", ["door", "front door", "Door (east)", "cam [2]", "cam#1", "hall/left", "1: café"])
@pytest.mark.parametrize("equals", ["=", " = "])
def test_a_camera_can_have_any_name(name, equals):
    assert Source.of(f"{name}{equals}{URL}") == Source(name, URL)


@pytest.mark.parametrize("name", ["clip@2x.mp4", "day=1/a.mp4", "12:00@door.mp4", "192.0.2.1/monday morning.mp4"])
def test_a_file_keeps_its_name(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).touch()
    assert Source.of(name).name == VideoError(name, "").video == name


@pytest.mark.parametrize("name", ["absent@2x.mp4", "/absent/clips@2x/monday.mp4", "absent/day=1/monday.mp4"])
def test_a_missing_file_is_not_taken_for_a_url(name):
    assert Source.of(name).name == name


@given(st.lists(st.sampled_from([*" []()#/@?:=&;%\\'\"", "secret", "123"]), max_size=8), st.sampled_from(["", "d="]))
def test_no_password_shows(pieces, name):
    url = f"rtsp://me:{''.join(pieces)}secret@192.0.2.1/a"
    assert "secret" not in f"{Source.of(name + url)} {redact(f'Cannot open {url}.')}"


@pytest.mark.parametrize(
    ("url", "escaped"),
    [
        ("rtsp://me:a/b #[@cam/a", "rtsp://me:a%2Fb%20%23%5B@cam/a"),
        ("rtsp://me:Admin@123#@192.0.2.1/a", "rtsp://me:Admin%40123%23@192.0.2.1/a"),
        ("rtsp://me:a%23@cam/a", None),
        ("http://cam:80/a@2x.m3u8", None),
        ("http://me:pw@cam/a?u=me@x", None),
        (f"http://relay:1984/api?src={URL}", None),
        ("udp://@239.0.0.1:1234", None),
    ],
)
def test_only_a_password_is_escaped(url, escaped):
    assert escape_credentials(url) == (escaped or url)


def test_errors_quote_urls_without_their_secrets():
    message = f"{URL} is not 'https:/cam/a?key=secret', local-dir:/home/me@work/clip or me:secret@cam/a."
    expected = "rtsp://192.0.2.1/stream is not 'https:/cam/a', local-dir:/home/me@work/clip or cam/a."
    assert str(UniteError(message)) == expected
    assert b"secret" not in pickle.dumps(VideoError(URL, message))


def test_redacting_twice_changes_nothing():
    assert redact_url("https://host/***/umt_b16.pth") == "https://host/***/umt_b16.pth"
    assert redact("rtsp://cam/a?channel=2 (2)") == "rtsp://cam/a?channel=2 (2)"
