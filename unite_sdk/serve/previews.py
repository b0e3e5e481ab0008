"""A video in a form that a browser plays."""

import tempfile
from pathlib import Path
from typing import Literal

from fastapi import Response

from unite_sdk.video.identity import Video
from unite_sdk.video.previews import write_preview
from unite_sdk.video.workers import isolated

Form = Literal["mp4", "webm"]


def preview_of(video: Video, form: Form) -> bytes:
    with tempfile.TemporaryDirectory(prefix="unite-preview-") as folder:
        path = Path(folder) / f"clip.{form}"
        isolated(write_preview, video, path)
        return path.read_bytes()


def video_response(content: bytes, form: Form) -> Response:
    return Response(content, media_type=f"video/{form}", headers={"Cache-Control": "no-store"})
