"""Decode chosen frames of a video: upright, in proportion, and evenly spaced in time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from unite_sdk.errors import LimitError, VideoError
from unite_sdk.video.containers import open_video
from unite_sdk.video.identity import FRAME_FOLDER_RATE, Video, numbered_frames
from unite_sdk.video.pixels import MAX_PIXELS, Pixels, Resizer
from unite_sdk.video.sampling import Indices, even_time_grid

# Some encoders end a stream with packets that hold no picture.
_EMPTY_TAIL_PACKETS = 2
_TIME_TOLERANCE = 1e-6
_THREADED_PIXELS = 200_000  # smaller pictures decode faster than threads can be handed them


@dataclass(frozen=True)
class Decoded:
    frames: Pixels
    """`[*positions.shape, height, width, channels]`"""
    seconds: float
    size: tuple[int, int]
    """Width and height on screen, before scaling."""


class Footage:
    """The frames of `video`, numbered from `first` up to `stop`. Use it inside `reading`."""

    def __init__(self, video: Video) -> None:
        self.reader = FrameFolder(video.path) if video.path.is_dir() else open_video(video.path)
        self.first, self.stop = _span(video, self.reader.times)
        self.times = self.reader.times[self.first : self.stop]
        self.seconds = float(self.times[-1] - self.times[0]) * len(self.times) / max(len(self.times) - 1, 1)

    def grid(self) -> Indices:
        """The frames on screen at evenly spaced moments."""
        return self.first + even_time_grid(self.times)

    def on_screen(self, moments: np.ndarray) -> Indices:
        return self.first + np.searchsorted(self.times, moments + _TIME_TOLERANCE, "right") - 1

    def decode(self, numbers: Indices, short_side: int, threads: int = 1) -> Decoded:
        wanted, places = np.unique(numbers, return_inverse=True)
        resize = Resizer(short_side, self.reader.pixel_aspect, threads)
        frames = np.stack([resize(frame) for frame in self.pick(wanted, threads)])
        return Decoded(frames[places.reshape(numbers.shape)], self.seconds, resize.upright_size)

    def pick(self, wanted: Indices, threads: int = 1) -> Iterator[av.VideoFrame]:
        """One frame for each of the sorted `wanted` numbers."""
        reader, pending, number, frame = self.reader, wanted.tolist()[::-1], -1, None
        for number, frame in reader.frames(np.unique(wanted), threads if reader.pixels > _THREADED_PIXELS else 1):
            while pending and pending[-1] <= number:
                if number - pending.pop() > _EMPTY_TAIL_PACKETS:
                    raise ValueError(f"it is damaged: frames before {reader.times[number - 1]:.2f} s do not decode")
                yield frame
            if not pending:
                return
        if frame is None or pending[0] - number > _EMPTY_TAIL_PACKETS:
            raise ValueError(f"it is damaged or cut short: {number + 1} of {len(reader.times)} frames decode")
        yield from [frame] * len(pending)


@contextmanager
def reading(video: object) -> Iterator[None]:
    """Turn whatever goes wrong with a video into a `VideoError`."""
    try:
        yield
    except FileNotFoundError:
        raise VideoError(video, "no such file") from None
    except PermissionError:
        raise VideoError(video, "permission denied") from None
    except av.FFmpegError as error:
        raise VideoError(video, f"it is damaged, cut short or not a video ({error.strerror})") from None
    except (OSError, ValueError) as error:
        raise VideoError(video, getattr(error, "strerror", None) or str(error)) from None


def decode(video: Video, choose: Callable[[int], Indices], short_side: int, threads: int = 1) -> Decoded:
    """The frames at the positions that `choose` picks, given the length of the video's even time grid."""
    with reading(video):
        footage = Footage(video)
        grid = footage.grid()
        return footage.decode(grid[choose(len(grid))], short_side, threads)


def require_within(video: Video, pixels: int, seconds: float) -> None:
    """Decodes nothing."""
    with reading(video):
        footage = Footage(video)
    if footage.reader.pixels > pixels:
        raise LimitError(video, f"it has over the limit of {pixels / 1e6:g} megapixels; scale it down")
    if footage.seconds > seconds:
        raise LimitError(video, f"it is longer than the limit of {seconds:g} s; split it")


class FrameFolder:
    """A video stored as numbered pictures."""

    pixel_aspect = Fraction(1)
    pixels = _THREADED_PIXELS  # unknown until a picture is read, and used only to judge cost

    def __init__(self, path: Path) -> None:
        self._files = numbered_frames(path)
        if not self._files:
            raise ValueError("the folder holds no numbered frames")
        self.times = np.arange(len(self._files)) / FRAME_FOLDER_RATE

    def frames(self, numbers: Indices, threads: int = 1) -> Iterator[tuple[int, av.VideoFrame]]:
        return ((number, read_picture(self._files[number])) for number in numbers.tolist())

    def groups(self) -> tuple[Indices, Indices]:
        return np.arange(len(self._files)), np.zeros(len(self._files), np.int64)


def read_picture(path: Path) -> av.VideoFrame:
    with path.open("rb") as file, av.open(file, "r", format="image2pipe") as picture:
        picture.streams.video[0].codec_context.options = {"max_pixels": str(MAX_PIXELS)}
        frame = next(picture.decode(video=0), None)
    if frame is None:
        raise ValueError(f"{path.name} is not a picture")
    return frame


def _span(video: Video, times: np.ndarray) -> tuple[int, int]:
    """The frames from `video.start` up to `video.end`."""
    edges = np.array([video.start or 0, video.end or np.inf]) - _TIME_TOLERANCE
    first, stop = np.searchsorted(times, edges).tolist()
    # Annotators round the last clip's end up, so a second's overshoot is not a missing piece.
    if first == stop or (video.end or 0) > times[-1] + 1:
        raise ValueError(f"the recording, whose last frame is at {times[-1]:.2f} s, does not cover these times")
    return first, stop
