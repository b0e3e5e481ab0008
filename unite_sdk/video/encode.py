"""Write frames to a video file."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av

from unite_sdk.common.files import replacing
from unite_sdk.video.pixels import Pixels


def write_video(path: Path, frames: Iterable[Pixels], rate: int | Fraction = 25, **options: str) -> None:
    """RGB frames `[height, width, 3]`, with even sides, as H.264 in MP4, or as VP8 in a `.webm` file.

    `options` are the encoder's.
    """
    form, codec = ("webm", "libvpx") if path.suffix == ".webm" else ("mp4", "libx264")
    with replacing(path, durable=False) as scratch, av.open(str(scratch), "w", format=form) as container:
        stream = container.add_stream(codec, rate, options={"crf": "20", "threads": "1"} | options)
        assert isinstance(stream, av.VideoStream)
        for number, frame in enumerate(frames):
            if not number:
                stream.codec_context.height, stream.codec_context.width = frame.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
