"""Synthetic wide scenes: clips pasted at their own size into a 1080p still, with fresh noise in every frame."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from recordings import frames_of
from unite_sdk.video.areas import Box

WIDTH, HEIGHT = 1920, 1080
_NOISE = 4  # grey levels


class Patch(NamedTuple):
    """RGB frames with even sides, and the even place of their top left corner."""

    frames: Sequence[np.ndarray]
    left: int
    top: int

    @property
    def box(self) -> Box:
        height, width = self.frames[0].shape[:2]
        return Box(self.left, self.top, self.left + width, self.top + height).in_shares((WIDTH, HEIGHT))


class Scene:
    def __init__(self, still: Path) -> None:
        """`still` is a video, whose first frame is taken."""
        with av.open(str(still)) as container:
            self._still = next(container.decode(video=0)).reformat(WIDTH, HEIGHT, "yuv420p")
        self._noise = np.random.default_rng(0).normal(0, _NOISE, (2 * HEIGHT, 2 * WIDTH)).round().astype(np.int16)

    def part(self, left: int, top: int, width: int, height: int) -> np.ndarray:
        return self._still.to_ndarray(format="rgb24")[top : top + height, left : left + width]

    def write(self, path: Path, patches: Sequence[Patch], rate: int) -> Path:
        """As long as the longest patch. The others hold their last frames."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with av.open(str(path), "w") as container:
            stream = container.add_stream("libx264", rate, options={"preset": "ultrafast", "crf": "23", "g": "60"})
            stream.codec_context.width, stream.codec_context.height = WIDTH, HEIGHT
            for frame in self._frames(patches):
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        return path

    def _frames(self, patches: Sequence[Patch]) -> Iterator[av.VideoFrame]:
        """Pasted in YUV, since converting each whole frame would cost more than encoding it."""
        rng = np.random.default_rng(0)
        for number in range(max(len(patch.frames) for patch in patches)):
            picture = self._still.to_ndarray().copy()
            planes = _planes(picture)
            for frames, left, top in patches:
                pasted = av.VideoFrame.from_ndarray(np.ascontiguousarray(frames[min(number, len(frames) - 1)]), "rgb24")
                for plane, part, step in zip(
                    planes, _planes(pasted.to_ndarray(format="yuv420p")), (1, 2, 2), strict=True
                ):
                    plane[top // step :, left // step :][: len(part), : part.shape[1]] = part
            down, across = rng.integers((HEIGHT, WIDTH))
            planes[0][:] = (planes[0] + self._noise[down : down + HEIGHT, across : across + WIDTH]).clip(0, 255)
            yield av.VideoFrame.from_ndarray(picture, "yuv420p")


def _planes(picture: np.ndarray) -> list[np.ndarray]:
    height = len(picture) * 2 // 3
    return [picture[:height], *picture[height:].reshape(2, height // 2, -1)]


def off_centre(clip: Path, side: int, rng: np.random.Generator) -> Patch:
    """Anywhere in the left (`side` 0) or the right (1) two fifths of the picture."""
    frames = frames_of(clip)
    height, width = frames.shape[1:3]
    left = side * WIDTH * 3 // 5 + rng.integers(WIDTH * 2 // 5 - width + 1)
    return Patch(frames, int(left) // 2 * 2, int(rng.integers(HEIGHT - height + 1)) // 2 * 2)


def swaying(picture: np.ndarray, frames: int, rate: int) -> list[np.ndarray]:
    """Bent as a tree is, most at the top, by two winds that never repeat."""
    height, width = picture.shape[:2]
    rows, columns = np.indices((height, width))
    seconds = np.arange(frames) / rate
    winds = 14 * np.sin(2.3 * seconds) + 8 * np.sin(5.1 * seconds)
    return [picture[rows, (columns + wind * (1 - rows / height)).astype(int) % width] for wind in winds]


def clock(behind: np.ndarray, frames: int, rate: int) -> list[np.ndarray]:
    font = ImageFont.load_default(len(behind) * 3 // 4)

    def at(seconds: float) -> np.ndarray:
        picture = Image.fromarray(behind)
        ImageDraw.Draw(picture).text((4, 2), f"2025-06-01 12:{seconds // 60:02.0f}:{seconds % 60:06.3f}", "white", font)
        return np.asarray(picture)

    return [at(1.0013 * number / rate) for number in range(frames)]
