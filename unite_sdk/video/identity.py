"""What counts as a video, and how to tell that one has changed."""

import hashlib
import re
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from pathlib import Path

from unite_sdk.video.areas import Box

_CONTAINERS = (
    ".3g2 .3gp .asf .avi .dav .divx .dv .f4v .flv .gif .ivf .m2t .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .mxf .nut "
    ".ogv .qt .ts .vob .webm .wmv .y4m"
)
_RAW_STREAMS = ".264 .265 .avc .h264 .h265 .hevc .m1v .m2v .mjpeg .mjpg .obu"
VIDEO_SUFFIXES = frozenset(_CONTAINERS.split() + _RAW_STREAMS.split())
IMAGE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"})
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)")
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}
_DIGEST_BYTES = 1 << 16
FRAME_FOLDER_RATE = 30


@dataclass(frozen=True)
class Video:
    """A video file or a folder of numbered frames, or the part of one between two times in seconds."""

    path: Path
    start: float | None = None
    end: float | None = None
    box: Box | None = None
    """The region of the picture that is meant, where it is not all of it."""

    def __str__(self) -> str:
        text = str(self.path)
        if self.start is not None or self.end is not None:
            text += f" [{self.start or 0:g} s to {'the end' if self.end is None else f'{self.end:g} s'}]"
        if self.box:
            text += f" in the box {self.box}"
        return text

    def files(self) -> list[Path]:
        return numbered_frames(self.path) if self.path.is_dir() else [self.path]

    def stamp(self) -> str:
        """Differs after any write to the video, even one that keeps its size and modification time."""
        files = self.files()
        if len(files) > 1 and self.end:
            files = files[int((self.start or 0) * FRAME_FOLDER_RATE) : int(self.end * FRAME_FOLDER_RATE) + 1]
        writes = [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(Path.stat, files)]
        return repr((self.path.resolve(), *self._part(), writes))

    def digest(self) -> str:
        """The same for every copy of the video. Reads only each end of it."""
        files = self.files()
        digest = hashlib.sha256(repr((*self._part(), len(files))).encode())
        for path in dict.fromkeys(files[:1] + files[-1:]):
            size = path.stat().st_size
            with path.open("rb") as file:
                digest.update(b"%d " % size + file.read(_DIGEST_BYTES))
                file.seek(max(size - _DIGEST_BYTES, 0))
                digest.update(file.read())
        return digest.hexdigest()

    def _part(self) -> tuple[float | None, ...]:
        return self.start, self.end, *(self.box or ())


def is_clutter(name: str) -> bool:
    """Hidden files, and folders that archivers and operating systems leave behind."""
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts `frame_2` before `frame_10`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


def numbered_frames(folder: Path) -> list[Path]:
    """The folder's longest series of pictures whose names differ only in their numbers, in order."""
    return _numbered_frames(folder, folder.absolute(), folder.stat().st_ctime_ns)


@lru_cache(4)  # a list may cut hundreds of clips from a folder of 100,000 frames
def _numbered_frames(folder: Path, place: Path, changed: int) -> list[Path]:
    series: dict[str, list[Path]] = {}
    for path in sorted(folder.iterdir(), key=lambda path: natural_order(path.name)):
        if path.suffix.lower() in IMAGE_SUFFIXES and not is_clutter(path.name):
            series.setdefault(_NUMBER.sub("#", path.name.lower()), []).append(path)
    # MMAction2 keeps optical flow beside the pictures.
    frames = max((paths for name, paths in series.items() if not name.startswith("flow_")), key=len, default=[])
    if _has_decimals(frames):
        frames.sort(key=lambda path: [Decimal(number) for number in _NUMBER.findall(path.name)])
    return frames if len(frames) > 1 else []


def _has_decimals(frames: list[Path]) -> bool:
    """Whether `1.15` comes before `1.2`. A counter after a dot passes `1.10`, which no unpadded decimal is."""
    fractions = [fraction for path in frames for fraction in re.findall(r"\d\.(\d+)", path.name)]
    return bool(fractions) and not any(re.fullmatch(r"\d+0", fraction) for fraction in fractions)
