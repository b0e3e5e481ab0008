"""A camera on loopback: a file played as MPEG-TS over HTTP, at its own pace, that can be cut and restored."""

import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av


class Camera:
    def __init__(self, video: Path, speed: float = 1) -> None:
        self.is_up = True
        camera = self

        class Feed(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self.send_response(200 if camera.is_up else 503)
                self.end_headers()
                with suppress(OSError, av.FFmpegError):
                    camera._play(video, speed, self.wfile)

            def log_message(self, *_: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Feed)
        self.url = f"http://127.0.0.1:{self._server.server_port}/feed.ts"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self.is_up = False
        self._server.shutdown()
        self._server.server_close()

    def _play(self, video: Path, speed: float, connection: object) -> None:
        with av.open(str(video)) as source, av.open(connection, "w", "mpegts", {"flush_packets": "1"}) as feed:
            stream, started = feed.add_stream_from_template(source.streams.video[0]), time.monotonic()
            for packet in source.demux(video=0):
                if not self.is_up or packet.dts is None:
                    return
                time.sleep(max(started + float(packet.dts * packet.time_base) / speed - time.monotonic(), 0))
                packet.stream = stream
                feed.mux(packet)
