"""Assemble the application, and run it."""

import threading
from collections.abc import Callable

from fastapi import FastAPI, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from unite_sdk import __version__
from unite_sdk.common.progress import say
from unite_sdk.runtime.access import address_of, listen
from unite_sdk.runtime.predictor import Predictor
from unite_sdk.serve.hosting import Server, protect, show_page
from unite_sdk.serve.limits import Limits
from unite_sdk.serve.metrics import CountRequests, new_registry
from unite_sdk.serve.service import Service
from unite_sdk.serve.uploads import upload_routes
from unite_sdk.serve.v2 import v2_routes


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
    protect(app, limits, api_key)
    app.add_middleware(CountRequests, registry=registry)
    show_page(app, "page.html")

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return app


def serve(load: Callable[[], Predictor], host: str, port: int, api_key: str | None, limits: Limits) -> None:
    """Until SIGTERM or Ctrl-C, after which the requests in hand are finished."""
    listener = listen(host, port, api_key, "--port")
    service, failures = Service(load(), limits), []
    server = Server(create_app(service, api_key))

    def warm_up() -> None:
        try:
            service.predictor.warm_up()
            service.is_ready = True
            say(f"Serving {service.predictor} at {address_of(host, listener)}")
        except Exception as error:
            failures.append(error)
            server.should_exit = True

    threading.Thread(target=warm_up).start()
    server.run_on(listener)
    if failures:
        raise failures[0]
