"""What the tests of live cameras share."""

import shutil
import ssl
import subprocess
import time
from contextlib import ExitStack, closing
from pathlib import Path

import av
import numpy as np
import pytest

import footage
from services import PATIENCE_SECONDS

MODEL = Path(__file__).parent / "fixtures/format-2"
WINDOW = 0.96
EVENTS = [(1.28, 2.24, "left"), (4.8, 5.76, "right")]
SECONDS = 7.04


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return write_scene(tmp_path_factory.mktemp("scene") / "scene.mp4")


@pytest.fixture
def started():
    """Call it with a server, to have that closed after the test."""
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"no {' or '.join(missing)} on the path")


def write_scene(path, codec="libx264", **options):
    """`EVENTS`, at 12.5 frames a second."""
    rng = np.random.default_rng(0)
    parts = []
    for *_, label in EVENTS:
        action = footage.sliding_square(label == "right", rng, dark=True)
        parts += [action[:1].repeat(16, axis=0), action, action[-1:].repeat(16, axis=0)]
    frames = np.concatenate(parts)
    by_codec = {
        "libx264": {"bf": "0", "crf": "18", "g": "6"},
        "mjpeg": {"pixels": "yuvj420p", "qmin": "2", "qmax": "2"},
    }
    options = by_codec.get(codec, {}) | options
    return footage.encode(path, frames, codec, stamps=range(0, 2 * len(frames), 2), **options)


def frames_in(path):
    with av.open(str(path)) as container:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


def certificate(folder, name, *options):
    """A self-signed one, for a name that is not the server's: its file, and a server's context."""
    file, key = folder / f"{name}.pem", folder / f"{name}.key"
    command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=IPC"]
    subprocess.run([*command, "-out", file, "-keyout", key, *options], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file, key)
    return file, context


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result
