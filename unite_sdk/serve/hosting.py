"""What all our web applications share: the gate, plain refusals, a page, and a server that ends cleanly."""

import re
import signal
import socket
from importlib.resources import files

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from starlette.exceptions import HTTPException as AnyHTTPException
from starlette.requests import ClientDisconnect

from unite_sdk.errors import UniteError, UsageError
from unite_sdk.serve.gate import Gate, refusal
from unite_sdk.serve.limits import Limits

_PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; media-src blob:; connect-src 'self'; "
    "frame-ancestors 'self'"
)
_DRAIN_SECONDS = 120


class Server(uvicorn.Server):
    def __init__(self, app: FastAPI) -> None:
        super().__init__(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=_DRAIN_SECONDS))

    def run_on(self, listener: socket.socket) -> None:
        """Until SIGTERM or Ctrl-C, after which the requests in hand are finished."""
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        signal.signal(signal.SIGTERM, lambda *_: None)  # uvicorn raises it again after draining, which is not a failure
        self.run([listener])


def protect(app: FastAPI, limits: Limits, api_key: str | None) -> None:
    app.add_middleware(Gate, limits=limits, api_key=api_key)
    for kind in (AnyHTTPException, RequestValidationError, ClientDisconnect, UniteError):
        app.add_exception_handler(kind, _explain)


def show_page(app: FastAPI, name: str) -> None:
    page = _assembled(name)

    @app.get("/", include_in_schema=False)
    async def home() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY})


def _assembled(name: str) -> str:
    """With the files that it includes, so that a page is one answer and loads nothing."""
    text = files(__package__).joinpath(name).read_text("utf-8")
    return re.sub(r"<!-- include (\S+) -->", lambda match: _assembled(match[1]), text)


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, AnyHTTPException):
        return refusal(HTTPException(error.status_code, error.detail, error.headers))
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return refusal(HTTPException(422, f"{first['loc'][-1]}: {first['msg']}."))
    return refusal(HTTPException(400 if isinstance(error, UsageError | ClientDisconnect) else 500, str(error)))
