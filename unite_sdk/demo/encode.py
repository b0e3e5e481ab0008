"""Write frames to a video file."""

from pathlib import Path

import av

from unite_sdk.files import replacing
from unite_sdk.video.pixels import Pixels


def write_video(path: Path, frames: Pixels, rate: int = 25) -> None:
    """RGB `[frames, height, width, 3]`, with even sides, as H.264 in MP4."""
    with replacing(path, durable=False) as scratch, av.open(str(scratch), "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate, options={"crf": "20", "threads": "1"})
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
