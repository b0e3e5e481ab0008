"""The routes that take a video file."""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import UploadFile
from starlette.responses import JSONResponse

from unite_sdk.common.cores import CORES
from unite_sdk.errors import LimitError, VideoError
from unite_sdk.runtime.watching.watcher import Watcher
from unite_sdk.serve.previews import Form, preview_of, video_response
from unite_sdk.serve.service import Service
from unite_sdk.video.decode import Footage, reading
from unite_sdk.video.identity import Video
from unite_sdk.video.streams import Source
from unite_sdk.video.workers import isolated

_LONGEST_CLIP = 12  # seconds, for a model that does not record its clips' length
_FLAG = TypeAdapter(bool)
# Described by hand because the routes read the form themselves, so that a full queue can refuse before the upload.
_FIELDS = {"file": {"type": "string", "format": "binary"}, "fast": {"type": "boolean"}}
_SCHEMA = {"type": "object", "required": ["file"], "properties": _FIELDS}
_FORM = {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _SCHEMA}}}}


def upload_routes(service: Service) -> APIRouter:
    router, predictor = APIRouter(), service.predictor
    previewing = threading.Lock()  # a preview holds all of its frames in memory

    async def answer(request: Request, fast: bool | None, work: Callable[[Video, str, bool], Any]) -> Response:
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
                result = await service.run_on_upload(file.file, lambda video: work(video, name, is_fast))
            except VideoError as error:
                return JSONResponse(
                    {"path": name, "error": error.reason}, 413 if isinstance(error, LimitError) else 422
                )
        return result if isinstance(result, Response) else JSONResponse(result)

    def classify(video: Video, name: str, fast: bool) -> dict[str, Any]:
        threads = CORES if service.pending == 1 else 1
        return replace(predictor.classifier.classify(video, fast, threads), path=name).to_dict()

    def follow(video: Video, name: str, fast: bool) -> list[dict[str, Any]]:
        return [segment.to_dict() for segment in Watcher(predictor.classifier, None, fast).follow(Source(name, video))]

    def clip_or_recording(video: Video, name: str, fast: bool) -> dict[str, Any]:
        manifest = predictor.classifier.manifest
        long_after = manifest.windowing.long_after if manifest.windowing else _LONGEST_CLIP
        if manifest.input.can_stream and isolated(_seconds_of, video) > long_after:
            return {"segments": follow(video, name, fast)}
        prediction = classify(video, name, fast)
        return {
            "prediction": prediction,
            "is_background": prediction["label"] in set(manifest.classes) - set(manifest.actions),
            "has_timeline": manifest.input.can_stream,
        }

    @router.post("/predict", openapi_extra=_FORM)
    async def predict(request: Request, fast: bool | None = None) -> Response:
        """The video's class, as `unite predict --json` gives it."""
        return await answer(request, fast, classify)

    @router.post("/timeline", openapi_extra=_FORM)
    async def timeline(request: Request, fast: bool | None = None) -> Response:
        """The video's segments, as `unite watch --json` gives them."""
        return await answer(request, fast, follow)

    @router.post("/describe", include_in_schema=False)
    async def describe(request: Request) -> Response:
        """For the page: a clip's one answer, or a recording's segments."""
        return await answer(request, None, clip_or_recording)

    @router.post("/preview.{form}", include_in_schema=False)
    async def preview(request: Request, form: Form) -> Response:
        """For the page, when the browser cannot play a file."""

        def convert(video: Video, *_: object) -> Response:
            with previewing:
                return video_response(preview_of(video, form), form)

        return await answer(request, None, convert)

    return router


def _seconds_of(video: Video) -> float:
    with reading(video):
        return Footage(video).seconds
