"""The routes that take a video file."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from fastapi import APIRouter, HTTPException, Request
from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import UploadFile
from starlette.responses import JSONResponse

from unite_sdk.common.cores import CORES
from unite_sdk.errors import LimitError, VideoError
from unite_sdk.runtime.watching.watcher import Watcher
from unite_sdk.serve.service import Service
from unite_sdk.video.identity import Video
from unite_sdk.video.streams import Source

_FLAG = TypeAdapter(bool)
# Described by hand because the routes read the form themselves, so that a full queue can refuse before the upload.
_FIELDS = {"file": {"type": "string", "format": "binary"}, "fast": {"type": "boolean"}}
_SCHEMA = {"type": "object", "required": ["file"], "properties": _FIELDS}
_FORM = {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _SCHEMA}}}}


def upload_routes(service: Service) -> APIRouter:
    router, predictor = APIRouter(), service.predictor

    async def answer(request: Request, fast: bool | None, work: Callable[[Video, str, bool], Any]) -> JSONResponse:
        service.require_room()
        async with request.form(max_files=1, max_fields=8) as form:
            if not isinstance(file := form.get("file"), UploadFile):
                raise HTTPException(422, "Send the video as a file in the multipart field `file`.")
            try:
                is_fast = _FLAG.validate_python(form.get("fast", predictor.fast if fast is None else fast))
            except ValidationError:
                raise HTTPException(422, "`fast` must be true or false.") from None
            name = file.filename or "upload"
            try:
                return JSONResponse(await service.run_on_upload(file.file, lambda video: work(video, name, is_fast)))
            except VideoError as error:
                return JSONResponse(
                    {"path": name, "error": error.reason}, 413 if isinstance(error, LimitError) else 422
                )

    def classify(video: Video, name: str, fast: bool) -> dict[str, Any]:
        threads = CORES if service.pending == 1 else 1
        return replace(predictor.classifier.classify(video, fast, threads), path=name).to_dict()

    def follow(video: Video, name: str, fast: bool) -> list[dict[str, Any]]:
        return [segment.to_dict() for segment in Watcher(predictor.classifier, None, fast).follow(Source(name, video))]

    @router.post("/predict", openapi_extra=_FORM)
    async def predict(request: Request, fast: bool | None = None) -> JSONResponse:
        """The video's class, as `unite predict --json` gives it."""
        return await answer(request, fast, classify)

    @router.post("/timeline", openapi_extra=_FORM)
    async def timeline(request: Request, fast: bool | None = None) -> JSONResponse:
        """The video's segments, as `unite watch --json` gives them."""
        return await answer(request, fast, follow)

    return router
