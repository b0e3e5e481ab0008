"""The labelling page and its routes. A request names a clip by its number, and never by a path."""

import asyncio
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any

from fastapi import Body, FastAPI, HTTPException, Response

from unite_sdk.datasets.classes import class_key, distinct_classes
from unite_sdk.datasets.labels import NONE_OF_THESE, is_none
from unite_sdk.errors import UsageError, VideoError
from unite_sdk.serve.answers import Answers
from unite_sdk.serve.hosting import protect, show_page
from unite_sdk.serve.limits import Limits
from unite_sdk.serve.previews import Form, preview_of, video_response
from unite_sdk.video.identity import Video
from unite_sdk.video.workers import time_limit

_LIMITS = Limits(upload_mb=0.01, decode_seconds=120)
_LONGEST_NAME = 100


def create_app(answers: Answers, classes: Sequence[str], api_key: str | None) -> FastAPI:
    """Only the event loop touches `answers`, so they are written one at a time."""
    app = FastAPI(openapi_url=None)
    protect(app, _LIMITS, api_key)
    show_page(app, "label.html")
    preview = lru_cache(8)(_preview)

    def clip_at(number: int) -> Video:
        if not 0 <= number < len(answers.clips):
            raise HTTPException(404, "There is no such clip. Reload the page.")
        return answers.clips[number]

    def known_classes() -> list[str]:
        """The model's, and then those that the person has added."""
        known = set(map(class_key, [*classes, NONE_OF_THESE]))
        return [
            *classes,
            *(name for name in distinct_classes(answers.labels().values()) if class_key(name) not in known),
        ]

    @app.get("/state")
    async def state() -> dict[str, Any]:
        labels = answers.labels()
        clips = [
            {"name": str(clip), "label": labels.get(clip), "skipped": clip in answers.skipped} for clip in answers.clips
        ]
        return {"list": str(answers.path), "classes": known_classes(), "none": NONE_OF_THESE, "clips": clips}

    @app.get("/clips/{number}.{form}")
    async def clip(number: int, form: Form) -> Response:
        return video_response(await asyncio.to_thread(preview, clip_at(number), form), form)

    @app.put("/answers/{number}")
    async def answer(number: int, label: Annotated[str | None, Body(embed=True)] = None) -> dict[str, Any]:
        """No label skips the clip."""
        if label is None:
            answers.skip(clip_at(number))
        else:
            answers.label(clip_at(number), _spelling(label, known_classes()))
        return await state()

    @app.delete("/answers/{number}")
    async def undo(number: int) -> dict[str, Any]:
        answers.label(clip_at(number), None)
        return await state()

    return app


def _spelling(label: str, classes: Sequence[str]) -> str:
    if is_none(label, classes):
        return NONE_OF_THESE
    if known := next((name for name in classes if class_key(name) == class_key(label.strip())), None):
        return known
    name = " ".join(label.split())
    if not (name[:1].isalnum() and name.isprintable() and len(name) <= _LONGEST_NAME):
        raise UsageError(f"A class's name starts with a letter or a digit, and has at most {_LONGEST_NAME} characters.")
    return name


def _preview(video: Video, form: Form) -> bytes:
    with time_limit(_LIMITS.decode_seconds):
        try:
            return preview_of(video, form)
        except VideoError as error:
            raise HTTPException(422, f"This clip cannot be shown: {error.reason}. Skip it.") from None
