"""What is in a source and a target, and what adapting them would take."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from unite_sdk.common.files import StrPath
from unite_sdk.data.cache import CachedVideo, FrameCache
from unite_sdk.errors import UniteError, explained_failures
from unite_sdk.methods.unite.dataset import Dataset
from unite_sdk.methods.unite.estimate import estimate_seconds
from unite_sdk.methods.unite.footage import actor_sizes
from unite_sdk.methods.unite.listing import Listing
from unite_sdk.methods.unite.networks import architectures
from unite_sdk.methods.unite.presets import resolve_config
from unite_sdk.training.device import torch_device
from unite_sdk.video.areas import WHOLE
from unite_sdk.video.regions import LEAST_ZOOM
from unite_sdk.video.sampling import even_positions

_MEASURED_VIDEOS = 100


@dataclass(frozen=True)
class DomainSummary:
    videos: int
    seconds: dict[str, float]
    """The shortest, median and longest."""
    sizes: dict[str, int]
    look: dict[str, float]
    """Medians over a sample of the videos, in grey levels from 0 to 255."""
    actor_size: float | None = None
    """The median height of what moves, as a share of the picture's short side. None if nothing does."""
    crops: int = 0
    """How many of the videos are crops around small actors."""


@dataclass(frozen=True)
class Inspection:
    classes: dict[str, int]
    source: DomainSummary
    target: DomainSummary
    unreadable: dict[str, str]
    duplicates: list[list[str]]
    problems: list[str]
    """What would stop `adapt`."""
    notes: list[str]
    """What would not stop it, but is worth knowing."""
    preset: str
    cache_bytes: int
    estimated_seconds: float | None
    """None where the teacher's description cannot be fetched."""


def inspect(
    source: StrPath | Sequence[StrPath],
    target: StrPath,
    *,
    classes: StrPath | None = None,
    preset: str = "auto",
    settings: Mapping[str, Any] | None = None,
) -> Inspection:
    """Reads every video into the frame cache, where `adapt` then finds it. Several sources are merged."""
    device = torch_device("auto")
    config = resolve_config(preset, device.type == "cuda", settings or {})
    with explained_failures():
        data = Dataset(Listing.find(source, target, classes), FrameCache(**config.cache.model_dump()), config)
    seconds = None
    with suppress(UniteError):
        seconds = estimate_seconds(config, *architectures(config), len(data.source), len(data.target), device)
    domains = [_summarise(videos, data.cache, config.student.frames) for videos in (data.source, data.target)]
    return Inspection(
        classes=dict(zip(data.classes, np.bincount(data.labels, minlength=len(data.classes)).tolist(), strict=True)),
        source=domains[0],
        target=domains[1],
        unreadable={error.video: error.reason for error in data.unreadable.values()},
        duplicates=[[str(video) for video in group] for group in data.duplicates()],
        problems=data.problems(),
        notes=_size_notes(*domains),
        preset=config.preset,
        cache_bytes=sum(
            entry.stat().st_size for entry in {v.entry for v in data.source + data.target} if entry.exists()
        ),
        estimated_seconds=seconds,
    )


def _summarise(videos: Sequence[CachedVideo], cache: FrameCache, frames: int) -> DomainSummary:
    if not videos:
        return DomainSummary(0, {}, {}, {})
    lengths = np.quantile([video.seconds for video in videos], [0, 0.5, 1]).tolist()
    sample = [videos[index] for index in even_positions(len(videos), _MEASURED_VIDEOS)]
    looks = [_look(cache.read(video, even_positions(video.count, 4)).astype(np.float32)) for video in sample]
    measured = zip(sample, actor_sizes(sample, cache, frames), strict=True)
    actors = [size * min(video.size) / min(_picture_size(video)) for video, size in measured if size]
    return DomainSummary(
        videos=len(videos),
        seconds=dict(zip(("shortest", "median", "longest"), lengths, strict=True)),
        sizes=dict(Counter(f"{width}x{height}" for width, height in map(_picture_size, videos)).most_common()),
        look={name: float(np.median([look[name] for look in looks])) for name in looks[0]},
        actor_size=round(float(np.median(actors)), 2) if actors else None,
        crops=sum(video.video.box is not None for video in videos),
    )


def _picture_size(cached: CachedVideo) -> tuple[int, int]:
    """Before any cropping."""
    box = cached.video.box or WHOLE
    return round(cached.size[0] / box.width), round(cached.size[1] / box.height)


def _size_notes(source: DomainSummary, target: DomainSummary) -> list[str]:
    if not source.actor_size or not target.actor_size:
        return []
    small, name, other = (
        (source, "source", "target") if source.actor_size < target.actor_size else (target, "target", "source")
    )
    times = max(source.actor_size, target.actor_size) / min(source.actor_size, target.actor_size)
    if times < LEAST_ZOOM:
        return []
    if small.crops:
        outcome = f"{small.crops} of its {small.videos} clips are crops around them"
    else:
        outcome = "Its clips are used whole, which costs accuracy. Use a higher resolution, or a closer view"
    return [f"The {name}'s actors are {times:.1f} times smaller than the {other}'s. {outcome}."]


def _look(frames: np.ndarray) -> dict[str, float]:
    red, green, blue = np.moveaxis(frames, -1, 0)
    grey = (red + green + blue) / 3
    return {
        "brightness": grey.mean(),
        "contrast": grey.std(),
        "colour": np.hypot((red - green).std(), (blue - green).std()),
        "detail": np.abs(np.diff(grey, axis=2)).mean(),
        "motion": grey.std(axis=0).mean(),
    }
