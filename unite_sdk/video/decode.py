"""Decode chosen frames of a video: upright, in proportion, and evenly spaced in time."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import chain
from pathlib import Path

import av
import numpy as np

from unite_sdk.errors import LimitError, VideoError
from unite_sdk.video.clock import JUMP_SECONDS, NO_JUMPS
from unite_sdk.video.colour import Levels, is_thermal
from unite_sdk.video.containers import Numbered, VideoFile
from unite_sdk.video.damage import describe, is_too_little
from unite_sdk.video.identity import FRAME_FOLDER_RATE, Video, numbered_frames
from unite_sdk.video.pixels import MAX_PIXELS, Orientation, Pixels, Resizer
from unite_sdk.video.sampling import Indices, even_positions, even_time_grid

REVISION = 2
"""Rises when some video decodes to other pixels than before, so that caches drop what they hold."""
_TIME_TOLERANCE = 1e-6
_THREADED_PIXELS = 200_000  # smaller pictures decode faster than threads can be handed them
_LEVEL_FRAMES = 16


@dataclass(frozen=True)
class Decoded:
    frames: Pixels
    """`[*positions.shape, height, width, channels]`"""
    seconds: float
    size: tuple[int, int]
    """Width and height on screen, before scaling."""
    warning: str | None = None
    """What part of the video could not be read."""


class Footage:
    """The frames of `video`, numbered from `first` up to `stop`. Use it inside `reading`.

    `times` and `seconds` are playing time, which leaves out the jumps in the file's clock.
    """

    def __init__(self, video: Video) -> None:
        self.video = video
        self.reader = _reader(video.path)
        self.jumps = self.reader.jumps
        self.first, self.stop = _span(video, self.jumps.on_clock(self.reader.times))
        self.times = self.reader.times[self.first : self.stop]
        self.seconds = float(self.times[-1] - self.times[0]) * len(self.times) / max(len(self.times) - 1, 1)

    @property
    def warning(self) -> str | None:
        """What could not be read, as far as is known from the frames decoded so far."""
        damaged = [number for number in self.reader.damaged.copy() if self.first <= number < self.stop]
        is_cut_short = self.reader.is_cut_short and self.stop == len(self.reader.times)
        end = float(self.jumps.on_clock(self.times[0] + self.seconds))
        return describe(self.jumps.on_clock(self.reader.times[damaged]).tolist(), end if is_cut_short else None)

    def grid(self) -> Indices:
        """The frames on screen at evenly spaced moments."""
        return self.first + even_time_grid(self.times)

    def on_screen(self, moments: np.ndarray) -> Indices:
        return self.first + np.searchsorted(self.times, moments + _TIME_TOLERANCE, "right") - 1

    def decode(
        self, numbers: Indices, short_side: int, threads: int = 1, keep: dict[int, av.VideoFrame | None] | None = None
    ) -> Decoded:
        """Only the video's box, if it has one. The frames whose numbers are in `keep` are also left there, unscaled."""
        wanted, places = np.unique(numbers, return_inverse=True)
        resize = Resizer(short_side, self.reader.pixel_aspect, threads, self.video.box)
        pictures = []
        for number, frame in zip(wanted.tolist(), self.pick(wanted, threads), strict=True):
            pictures.append(resize(frame))
            if keep and number in keep:
                keep[number] = frame
        frames = np.stack(pictures)
        return Decoded(frames[places.reshape(numbers.shape)], self.seconds, resize.upright_size, self.warning)

    def pick(self, wanted: Indices, threads: int = 1) -> Iterator[av.VideoFrame]:
        """One frame for each of the sorted `wanted` numbers."""
        for frame in self._pick(wanted, threads if self.reader.pixels > _THREADED_PIXELS else 1):
            yield _levelled(frame, _levels(self.reader)) if is_thermal(frame) else frame

    def _pick(self, wanted: Indices, threads: int) -> Iterator[av.VideoFrame]:
        """As in a player, the last frame that decoded stays on screen in place of one that does not."""
        pending = deque(wanted.tolist())
        frames = self.reader.frames(np.unique(wanted), threads)
        held_number, held = -1, None
        lost = 0
        for number, frame in chain(frames, [(len(self.reader.times), None)]):
            while pending and pending[0] <= number:
                turn = pending.popleft()
                if turn < number and self.reader.is_lost(turn, held_number):
                    self.reader.damaged.add(turn)
                    lost += 1
                share = 1 - lost / len(wanted)
                shown = frame if turn == number else held or frame
                if shown is None or is_too_little(share, share * self.seconds):
                    raise ValueError("it is damaged, and too little of it decodes; copy or record it again")
                yield shown
            if not pending:
                return
            held_number, held = number, frame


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
    jumps = NO_JUMPS
    is_cut_short = False

    def __init__(self, path: Path) -> None:
        self._files = numbered_frames(path)
        if not self._files:
            raise ValueError("the folder holds no numbered frames")
        self.times = np.arange(len(self._files)) / FRAME_FOLDER_RATE
        self.damaged: set[int] = set()

    def frames(self, numbers: Indices, threads: int = 1) -> Numbered:
        for number in numbers.tolist():
            try:
                picture = read_picture(self._files[number])
            except (av.FFmpegError, ValueError):
                self.damaged.add(number)
            else:
                self.damaged.discard(number)  # it may have been repaired in place
                yield number, picture
        if self.damaged.issuperset(numbers.tolist()):
            name = self._files[numbers[0]].name
            raise ValueError(f"{name} is damaged, too large or in a form that cannot be read; save it as PNG or JPEG")

    def is_lost(self, number: int, previous: int) -> bool:
        return True

    def groups(self) -> tuple[Indices, Indices]:
        return np.arange(len(self._files)), np.zeros(len(self._files), np.int64)


def read_picture(path: Path) -> av.VideoFrame:
    with path.open("rb") as file, av.open(file, "r", format="image2pipe") as picture:
        picture.streams.video[0].codec_context.options = {"max_pixels": str(MAX_PIXELS)}
        frame = next(picture.decode(video=0), None)
    if frame is None:
        raise ValueError(f"{path.name} is not a picture")
    return frame


def _reader(path: Path) -> FrameFolder | VideoFile:
    """Remembers the last few, since a list may cut hundreds of clips from one recording."""
    status = path.stat()
    return _opened(path.absolute(), (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(4)
def _opened(path: Path, version: tuple[int, ...]) -> FrameFolder | VideoFile:
    return FrameFolder(path) if path.is_dir() else VideoFile(path)


@lru_cache(4)
def _levels(reader: FrameFolder | VideoFile) -> Levels:
    """The same whichever of a thermal video's frames are asked for."""
    sample = even_positions(len(reader.times), _LEVEL_FRAMES)
    return Levels.of(frame for number, frame in reader.frames(sample) if number in sample and is_thermal(frame))


def _levelled(frame: av.VideoFrame, levels: Levels) -> av.VideoFrame:
    grey = Orientation.of(frame).upright(levels.grey(frame))
    return av.VideoFrame.from_ndarray(np.ascontiguousarray(grey), "gray")


def _span(video: Video, times: np.ndarray) -> tuple[int, int]:
    """The frames from `video.start` up to `video.end`."""
    edges = np.array([video.start or 0, video.end or np.inf]) - _TIME_TOLERANCE
    first, stop = np.searchsorted(times, edges).tolist()
    if 0 < first == stop < len(times) and times[first] - times[first - 1] <= JUMP_SECONDS:
        first -= 1  # at a low frame rate, one frame can be on screen for the whole span
    # Annotators round the last clip's end up, so a second's overshoot is not a missing piece.
    if first == stop or (video.end or 0) > times[-1] + 1:
        raise ValueError(f"the recording, whose last frame is at {times[-1]:.2f} s, does not cover these times")
    return first, stop
