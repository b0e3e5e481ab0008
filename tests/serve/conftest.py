import socket
import threading
from contextlib import ExitStack

import pytest

from unite_sdk.serve.hosting import Server


@pytest.fixture
def host():
    """Serves an application from a thread, on a free loopback port. Gives its URL, and a function that stops it."""

    def start(app):
        listener, server = socket.create_server(("127.0.0.1", 0)), Server(app)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()

        def stop():
            server.should_exit = True
            thread.join()

        stack.callback(stop)
        return url, stop

    with ExitStack() as stack:
        yield start
