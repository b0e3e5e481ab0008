"""Segments as subtitles, or drawn on a copy of their video."""

import html
import re
from collections import deque
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from unite_sdk.common.cores import CORES
from unite_sdk.common.files import write_text
from unite_sdk.runtime.watching.segment import Segment
from unite_sdk.video.containers import LENIENT_TAGS
from unite_sdk.video.decode import Footage, reading
from unite_sdk.video.encode import write_video
from unite_sdk.video.identity import Video
from unite_sdk.video.pixels import Pixels, Resizer

_SHORT_SIDE = 480
_BOX_COLOUR = "yellow"
_font = cache(ImageFont.load_default)
_SUBTITLES = re.compile(rb"WEBVTT\r?\n(\r?\n[\d:.]+ --> [\d:.]+\r?\n.* \(\d+%\)\r?\n)*")
# x264 starts a video with its settings. These are those of `write_annotated`.
_ENCODER_SETTINGS = re.compile(rb"x264 - core .* ref=1 .* subme=2 .* rc_lookahead=10 rc=crf mbtree=1 crf=20\.0 ")


def clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def write_subtitles(path: Path, segments: Sequence[Segment]) -> None:
    """WebVTT."""
    cues = [
        f"\n{clock(segment.start)} --> {clock(segment.end or 0)}\n{html.escape(_caption(segment), quote=False)}\n"
        for segment in _actions(segments)
    ]
    write_text(path, "WEBVTT\n" + "".join(cues))


def write_annotated(path: Path, video: Video, segments: Sequence[Segment]) -> None:
    """Decodes the video again, since a label is known only after its frames have passed. The copy has no sound."""
    with reading(video):
        footage = Footage(video)
    rate = Fraction(len(footage.times) / (footage.seconds or 1)).limit_denominator(1001)

    def frames() -> Iterator[Pixels]:
        resize = Resizer(_SHORT_SIDE, footage.reader.pixel_aspect)
        ahead = deque(_actions(segments))
        shown: list[Segment] = []
        with reading(video):
            for number, frame in enumerate(footage.pick(footage.grid(), CORES)):
                moment = footage.jumps.on_clock(float(number / rate))
                while ahead and ahead[0].start <= moment:
                    shown.append(ahead.popleft())
                shown = [action for action in shown if moment < (action.end or 0)]
                pixels = resize(frame)
                pixels = pixels[: len(pixels) // 2 * 2, : pixels.shape[1] // 2 * 2]
                yield np.ascontiguousarray(_drawn(pixels, shown) if shown else pixels)

    write_video(path, frames(), rate, preset="veryfast", threads="0")


def is_subtitles(path: Path) -> bool:
    """Whether `write_subtitles` wrote it."""
    return _SUBTITLES.fullmatch(path.read_bytes()) is not None


def is_annotated(path: Path) -> bool:
    """Whether `write_annotated` wrote it. Cameras and editors tag what they encode, and we do not."""
    with path.open("rb") as file:
        if not _ENCODER_SETTINGS.search(file.read(2048)):
            return False
    try:
        with av.open(str(path), "r", "mp4", **LENIENT_TAGS) as container:
            return len(container.streams) == 1 and any(
                min(stream.codec_context.width, stream.codec_context.height) == _SHORT_SIDE
                and "encoder" not in stream.metadata
                for stream in container.streams.video
            )
    except av.FFmpegError:
        return False


def _actions(segments: Sequence[Segment]) -> list[Segment]:
    """In the order of their starts. They come in the order of their ends."""
    return sorted((segment for segment in segments if segment.label), key=lambda segment: segment.start)


def _drawn(pixels: Pixels, actions: Sequence[Segment]) -> Pixels:
    picture = Image.fromarray(pixels)
    draw = ImageDraw.Draw(picture)
    for action in actions:
        caption = _caption(action)
        font = _font(_SHORT_SIDE // 24 if action.box else _SHORT_SIDE // 16)
        place = 16, 12
        if action.box:
            left, top, right, bottom = (np.array(action.box) * (picture.size * 2)).round().astype(int).tolist()
            draw.rectangle((left, top, right, bottom), outline=_BOX_COLOUR, width=2)
            # Above the box, and moved into the picture where it would not fit.
            place = max(min(left, picture.width - int(font.getlength(caption))), 0), max(top - _SHORT_SIDE // 18, 0)
        draw.text(place, caption, "white", font, stroke_width=3, stroke_fill="black")
    return np.asarray(picture)


def _caption(segment: Segment) -> str:
    return f"{' '.join(str(segment.label).split())} ({segment.confidence:.0%})"
