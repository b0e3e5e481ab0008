"""MediaMTX and Mosquitto on free loopback ports, and receivers that keep the alerts that reach them."""

import atexit
import getpass
import json
import queue
import socket
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import yaml
from paho.mqtt.client import CallbackAPIVersion, Client

PATIENCE_SECONDS = 90


def free_port() -> int:
    """For programs that cannot say which port they were given."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Service:
    def __init__(self, command: list[str | Path], port: int, folder: Path) -> None:
        self.port = port
        self.log = folder / f"{command[0]}.log"
        self._command = command
        atexit.register(self.close)
        self.start()

    def start(self) -> None:
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log, cwd=self.log.parent)
        while self.process.poll() is None:
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.02)
        raise RuntimeError(self.log.read_text())

    def close(self) -> None:
        self.process.terminate()
        self.process.wait()


class MediaMtx(Service):
    """Anyone may publish. Reading needs the user `viewer` and `password`."""

    def __init__(self, folder: Path, password: str = "", **changes: Any) -> None:
        port = free_port()
        rtp = free_port() // 2 * 2
        reader = {"user": "viewer", "pass": password} if password else {"user": "any"}
        settings = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {
            "rtspAddress": f"127.0.0.1:{port}",
            "rtspTransports": ["tcp", "udp"],
            "rtpAddress": f"127.0.0.1:{rtp}",
            "rtcpAddress": f"127.0.0.1:{rtp + 1}",
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                reader | {"permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }
        (folder / "mediamtx.yml").write_text(yaml.safe_dump(settings | changes))
        super().__init__(["mediamtx", folder / "mediamtx.yml"], port, folder)
        self.url = f"rtsp://127.0.0.1:{port}"


class Mosquitto(Service):
    """It keeps its subscribers' messages across a restart. `lines` are further settings."""

    def __init__(self, folder: Path, *lines: str) -> None:
        port = free_port()
        settings = [
            f"user {getpass.getuser()}",  # as root, it would become a user who cannot write here
            "allow_anonymous true",
            "persistence true",
            f"persistence_location {folder}/",
            f"listener {port} 127.0.0.1",
        ]
        (folder / "mosquitto.conf").write_text("\n".join([*settings, *lines, ""]))
        super().__init__(["mosquitto", "-c", folder / "mosquitto.conf"], port, folder)
        self.url = f"mqtt://127.0.0.1:{port}"


class Inbox:
    """Each alert has the wall clock's time of its arrival added, as `arrived`."""

    def __init__(self) -> None:
        self.alerts: queue.Queue[dict[str, Any]] = queue.Queue()

    def take(self) -> dict[str, Any]:
        return self.alerts.get(timeout=PATIENCE_SECONDS)

    def _receive(self, body: bytes, **details: object) -> None:
        self.alerts.put(json.loads(body) | {"arrived": time.time()} | details)


class Subscriber(Inbox):
    def __init__(self, broker: Mosquitto) -> None:
        super().__init__()
        is_subscribed = threading.Event()
        self._client = client = Client(CallbackAPIVersion.VERSION2, "subscriber", clean_session=False)
        client.on_connect = lambda *_: client.subscribe("#", qos=1)
        client.on_subscribe = lambda *_: is_subscribed.set()
        client.on_message = lambda _client, _data, message: self._receive(message.payload, topic=message.topic)
        client.reconnect_delay_set(1, 1)
        client.connect("127.0.0.1", broker.port)
        client.loop_start()
        is_subscribed.wait(PATIENCE_SECONDS)

    def close(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()


class Hook(Inbox):
    """A webhook's receiver. It answers with `statuses` in turn and then 200, and only while `is_awake` is set."""

    def __init__(self, *statuses: int) -> None:
        super().__init__()
        self.is_awake = threading.Event()
        self.is_awake.set()
        hook = self
        answers = iter(statuses)

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["Content-Length"]))
                hook.is_awake.wait()
                if (status := next(answers, 200)) == 200:
                    hook._receive(body, path=self.path, authorization=self.headers["Authorization"])
                with suppress(ConnectionError):
                    self.send_response(status)
                    self.send_header("Content-Length", "0")
                    self.end_headers()

            def log_message(self, *_: object) -> None:
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self.is_awake.set()
        self._server.shutdown()
        self._server.server_close()
