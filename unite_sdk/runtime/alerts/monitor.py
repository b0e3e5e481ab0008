"""`--metrics-port`: serve `/metrics` and `/health`."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest

from unite_sdk.common.progress import say
from unite_sdk.runtime.access import address_of, listen, objection
from unite_sdk.runtime.alerts.metrics import Readings


class Monitor(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, readings: Readings, host: str, port: int, api_key: str | None) -> None:
        listener = listen(host, port, api_key, "--metrics-port")
        super().__init__((host, port), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self.url = address_of(host, listener)
        self.readings = readings
        self.api_key = api_key
        self.registry = CollectorRegistry()
        self.registry.register(readings)
        ProcessCollector(registry=self.registry)
        threading.Thread(target=self.serve_forever, daemon=True).start()
        say(f"Metrics are at {self.url}/metrics, and the health check at {self.url}/health")

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Monitor
    timeout = 15

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        headers = {name.lower(): value for name, value in self.headers.items()}
        if refusal := objection(headers, self.server.api_key, is_public=path == "/health"):
            self._send_json(refusal[0], {"error": refusal[1]})
        elif path == "/metrics":
            self._send(200, CONTENT_TYPE_LATEST, generate_latest(self.server.registry))
        elif path == "/health":  # it needs no key, so it names no camera
            are_up = self.server.readings.cameras_up()
            self._send_json(200 if all(are_up) else 503, {"cameras": len(are_up), "up": sum(are_up)})
        else:
            self._send_json(404, {"error": "There are only /metrics and /health."})

    do_HEAD = do_GET

    def log_message(self, *_: object) -> None:
        pass

    def _send_json(self, status: int, content: object) -> None:
        self._send(status, "application/json", json.dumps(content).encode())

    def _send(self, status: int, kind: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        if status == 401:
            self.send_header("WWW-Authenticate", "Bearer")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
