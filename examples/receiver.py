"""Print each alert that `unite watch --webhook` sends to this machine: python receiver.py PORT"""

import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        alert = self.rfile.read(int(self.headers["Content-Length"]))
        print(alert.decode(), flush=True)
        self.send_response_only(HTTPStatus.NO_CONTENT)  # until it gets a 2xx status, `watch` sends the alert again
        self.end_headers()


server = HTTPServer(("127.0.0.1", int(sys.argv[1])), Receiver)
print(f"Listening at http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
