"""What every request passes first: who may ask, and how much they may send."""

import asyncio
import time

from fastapi import HTTPException
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from unite_sdk.runtime.access import objection
from unite_sdk.serve.limits import Limits

_PUBLIC = {"/", "/docs", "/openapi.json", "/v2/health/live", "/v2/health/ready"}
_UPLOADS_HELD = 16  # of the largest size, in memory and on disk together
_UPLOAD_STALLS = 20


def busy(reason: str) -> HTTPException:
    return HTTPException(503, reason, {"Retry-After": "1"})


def refusal(error: HTTPException) -> JSONResponse:
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)


class Gate:
    def __init__(self, app: ASGIApp, limits: Limits, api_key: str | None) -> None:
        self._app, self._limits, self._key = app, limits, api_key
        self._held_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        limits, received, headers = self._limits, 0, Headers(scope=scope)
        deadline = time.monotonic() + _UPLOAD_STALLS * limits.stall_seconds

        async def receive_within_limits() -> Message:
            nonlocal received
            try:
                message = await asyncio.wait_for(receive(), min(limits.stall_seconds, deadline - time.monotonic()))
            except asyncio.TimeoutError:
                raise HTTPException(408, "The upload stalled.", {"Connection": "close"}) from None
            received += len(message.get("body", b""))
            self._held_bytes += len(message.get("body", b""))
            self._check_size(received)
            if self._held_bytes > _UPLOADS_HELD * limits.upload_mb * 1e6:
                raise busy("Too much is being uploaded at once.")
            return message

        try:
            self._check_sender(scope["path"], headers)
            self._check_size(int(headers.get("content-length", 0)))
        except HTTPException as error:
            return await refusal(error)(scope, receive, send)
        try:
            return await self._app(scope, receive_within_limits, send)
        finally:
            self._held_bytes -= received

    def _check_sender(self, path: str, headers: Headers) -> None:
        if refused := objection(headers, self._key, path in _PUBLIC):
            status, reason = refused
            raise HTTPException(status, reason, {"WWW-Authenticate": "Bearer"} if status == 401 else None)

    def _check_size(self, size: int) -> None:
        if size > self._limits.upload_mb * 1e6:
            raise HTTPException(413, f"The upload is over the limit of {self._limits.upload_mb:g} MB.")
