"""Save a picture or a clip of an event, from a live source's packets or from a recording. Run these in a helper."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from av.video.stream import VideoStream

from unite_sdk.common.files import replacing
from unite_sdk.video.areas import Box
from unite_sdk.video.containers import VideoFile
from unite_sdk.video.decode import Footage, reading
from unite_sdk.video.feeds import open_feed
from unite_sdk.video.identity import Video
from unite_sdk.video.reels import Chunk, Reel, from_keyframe, last_picture, write_clip
from unite_sdk.video.streams import Source

_BOX_COLOUR = (255, 40, 40)


def save_clip(target: Video, origin: Reel | Source, start: float, end: float) -> None:
    with _excerpt(target, origin, start, end) as (stream, chunks):
        write_clip(target.path, stream, chunks)


def save_picture(target: Video, origin: Reel | Source, moment: float, box: Box | None) -> None:
    from PIL import Image, ImageDraw  # not at the top, where every `predict` would wait for it

    with _excerpt(target, origin, moment, moment) as (stream, chunks):
        picture = Image.fromarray(np.ascontiguousarray(last_picture(stream, chunks)))
        if box:
            corners = np.multiply(box, 2 * (picture.width - 1, picture.height - 1)).round().tolist()
            ImageDraw.Draw(picture).rectangle(corners, outline=_BOX_COLOUR, width=max(min(picture.size) // 180, 2))
        with replacing(target.path) as scratch:
            picture.save(scratch, "JPEG", quality=90)


@contextmanager
def _excerpt(name: Video, origin: Reel | Source, start: float, end: float) -> Iterator[tuple[VideoStream, list[Chunk]]]:
    with reading(name), _chunks(origin, start, end) as (stream, chunks):
        if not (chosen := list(from_keyframe(chunks, start, end))):
            raise ValueError("the stream had no keyframe before it")
        yield stream, chosen


@contextmanager
def _chunks(origin: Reel | Source, start: float, end: float) -> Iterator[tuple[VideoStream, Iterator[Chunk]]]:
    if isinstance(origin, Reel):
        with origin.open() as (stream, chunks):
            yield stream, iter(chunks)
    elif isinstance(origin.place, str):
        with open_feed(origin.name, origin.place, origin.ca_file) as feed:
            yield feed.stream, (Chunk.of(packet, time) for time, packet in feed.recorded_packets())
    else:
        file = Footage(origin.place).reader
        if not isinstance(file, VideoFile):
            raise ValueError("a folder of frames has no packets to copy")
        with file.excerpt(start, end) as (stream, packets):
            yield (
                stream,
                (Chunk(bytes(packet), decoded, shown, packet.is_keyframe) for packet, decoded, shown in packets),
            )
