"""Cameras on loopback: a file's packets, sent at their own pace, that can freeze, be cut and be restored."""

import ssl
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from typing import Any

import av

# By the URL's ending: the format, its options and its content type.
_FORMS = {
    "ts": ("mpegts", {}, "video/mp2t"),
    "mp4": ("mp4", {"movflags": "empty_moov+default_base_moof", "frag_duration": "200000"}, "video/mp4"),
    "mjpeg": ("mpjpeg", {}, "multipart/x-mixed-replace;boundary=ffmpeg"),
}


@dataclass(frozen=True)
class Freeze:
    at: float
    """In the file's time."""
    seconds: float
    is_counted: bool = False
    """Whether the stamps jump by its length."""


class Playout:
    def __init__(self, video: Path, speed: float = 1, freeze: Freeze | None = None, loops: bool = False) -> None:
        self.is_up = True
        self.freeze = freeze
        self.captures: list[tuple[float, float]] = []
        """For each frame sent, its time in the file and on the wall clock."""
        self._video = video
        self._speed = speed
        self._loops = loops

    def _play(self, feed: av.container.OutputContainer, burst: float = 0) -> None:
        """`burst` is the seconds of video that are held back and sent together."""
        with av.open(str(self._video)) as source:
            original = source.streams.video[0]
            stream = feed.add_stream_from_template(original, opaque=True)
            packets = [(bytes(p), p.pts, p.dts, p.is_keyframe) for p in source.demux(original) if p.size]
            unit = original.time_base
        length = packets[-1][2] + packets[1][2] - 2 * packets[0][2]
        feed.start_encoding()
        started = time.time()
        jump = 0
        for turn in count() if self._loops else [0]:
            for content, pts, dts, is_keyframe in packets:
                if (freeze := self.freeze) and pts * unit >= freeze.at:
                    self.freeze = None
                    started += freeze.seconds
                    jump += round(freeze.seconds / unit) if freeze.is_counted else 0
                due = float((turn * length + dts) * unit) / self._speed
                time.sleep(max(started + (due + -due % burst if burst else due) - time.time(), 0))
                if not self.is_up:
                    return
                self.captures.append((float(pts * unit), started + due))
                packet = av.Packet(content)
                packet.pts = pts + turn * length + jump
                packet.dts = dts + turn * length + jump
                packet.time_base = unit
                packet.is_keyframe = is_keyframe
                packet.stream = stream
                feed.mux(packet)


class Camera(Playout):
    """Over HTTP. Each connection plays the file from its start."""

    def __init__(
        self, video: Path, form: str = "ts", burst: float = 0, tls: ssl.SSLContext | None = None, **playout: Any
    ) -> None:
        super().__init__(video, **playout)
        camera = self
        name, options, content_type = _FORMS[form]

        class Feed(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self.send_response(200 if camera.is_up else 503)
                self.send_header("Content-Type", content_type)
                self.end_headers()
                with (
                    suppress(OSError, av.FFmpegError),
                    av.open(self.wfile, "w", name, options | {"flush_packets": "1"}) as feed,
                ):
                    camera._play(feed, burst)

            def log_message(self, *_: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Feed)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}/feed.{form}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self.is_up = False
        self._server.shutdown()
        self._server.server_close()


class Publisher(Playout):
    """Sends the file, again and again, to an RTSP server."""

    def __init__(self, video: Path, url: str, transport: str = "tcp", **playout: Any) -> None:
        super().__init__(video, loops=True, **playout)
        self.url = url
        self._is_closed = False
        threading.Thread(target=self._publish, args=(transport,), daemon=True).start()

    def close(self) -> None:
        self._is_closed = True
        self.is_up = False

    def _publish(self, transport: str) -> None:
        while not self._is_closed:
            if self.is_up:
                with (
                    suppress(OSError, av.FFmpegError),
                    av.open(self.url, "w", "rtsp", {"rtsp_transport": transport}) as feed,
                ):
                    self._play(feed)
            time.sleep(0.05)
