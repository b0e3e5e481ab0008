"""Assemble the application, and run it."""

import os
import signal
import socket
import threading
from collections.abc import Callable
from importlib.resources import files

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException as AnyHTTPException
from starlette.requests import ClientDisconnect

from unite_sdk import __version__
from unite_sdk.common.progress import say
from unite_sdk.errors import UniteError, UsageError
from unite_sdk.runtime.predictor import Predictor
from unite_sdk.serve.gate import Gate, is_loopback, refusal
from unite_sdk.serve.limits import Limits
from unite_sdk.serve.metrics import CountRequests, new_registry
from unite_sdk.serve.service import Service
from unite_sdk.serve.uploads import upload_routes
from unite_sdk.serve.v2 import v2_routes

_PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; media-src blob:; connect-src 'self'"
)
_DRAIN_SECONDS = 120


def create_app(service: Service, api_key: str | None) -> FastAPI:
    limits, registry = service.limits, new_registry(service)
    app = FastAPI(
        title="unite-sdk",
        version=__version__,
        description=f"Uploads may have {limits.upload_mb:g} MB, {limits.megapixels:g} megapixels and "
        f"{limits.video_seconds:g} s, and must decode in {limits.decode_seconds:g} s.",
        redoc_url=None,
    )
    app.include_router(upload_routes(service))
    app.include_router(v2_routes(service))
    app.add_middleware(Gate, limits=limits, api_key=api_key)
    app.add_middleware(CountRequests, registry=registry)
    for kind in (AnyHTTPException, RequestValidationError, ClientDisconnect, UniteError):
        app.add_exception_handler(kind, _explain)
    page = files(__package__).joinpath("page.html").read_text("utf-8")

    @app.get("/", include_in_schema=False)
    async def home() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY})

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return app


def serve(load: Callable[[], Predictor], host: str, port: int, api_key: str | None, limits: Limits) -> None:
    """Until SIGTERM or Ctrl-C, after which the requests in hand are finished."""
    if not api_key and not is_loopback(host):
        raise UsageError(f"Others can reach {host or 'that address'}, so it needs a key. Set UNITE_API_KEY.")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UniteError(f"Cannot listen on {host}:{port}: {os.strerror(error.errno or 0)}. Change `--port`.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    service, failures = Service(load(), limits), []
    settings = uvicorn.Config(
        create_app(service, api_key), log_level="warning", timeout_graceful_shutdown=_DRAIN_SECONDS
    )
    server, address = uvicorn.Server(settings), f"{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"

    def warm_up() -> None:
        try:
            service.predictor.warm_up()
            service.is_ready = True
            say(f"Serving {service.predictor} at http://{address}")
        except Exception as error:
            failures.append(error)
            server.should_exit = True

    threading.Thread(target=warm_up).start()
    signal.signal(signal.SIGTERM, lambda *_: None)  # uvicorn raises it again after draining, which is not a failure
    server.run([listener])
    if failures:
        raise failures[0]


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, AnyHTTPException):
        return refusal(HTTPException(error.status_code, error.detail, error.headers))
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return refusal(HTTPException(422, f"{first['loc'][-1]}: {first['msg']}."))
    return refusal(HTTPException(400 if isinstance(error, UsageError | ClientDisconnect) else 500, str(error)))
