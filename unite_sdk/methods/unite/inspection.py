"""What is in a source and a target, and what adapting them would take."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unite_sdk.common.files import StrPath
from unite_sdk.common.progress import Steps
from unite_sdk.data.cache import CachedVideo, FrameCache
from unite_sdk.datasets.labels import canonical
from unite_sdk.errors import UniteError, explained_failures
from unite_sdk.methods.unite.dataset import Dataset
from unite_sdk.methods.unite.differences import Difference, Measures, compare, conclusion, look_of
from unite_sdk.methods.unite.estimate import estimate_seconds
from unite_sdk.methods.unite.footage import actor_sizes
from unite_sdk.methods.unite.listing import Listing
from unite_sdk.methods.unite.networks import architectures
from unite_sdk.methods.unite.presets import resolve_config
from unite_sdk.training.device import torch_device
from unite_sdk.video.areas import WHOLE
from unite_sdk.video.identity import Video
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
    """Groups of different files with the same content."""
    repeated: dict[str, str]
    """The videos that are named more than once, and where."""
    differences: dict[str, Difference]
    """How the target compares with the source, by measure."""
    verdict: str
    problems: list[str]
    """What would stop `adapt`."""
    notes: list[str]
    """What would not stop it, but is worth knowing."""
    preset: str
    cache_bytes: int
    uncached: int
    """How many videos do not fit in the cache."""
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
    cache = _CountingCache(**config.cache.model_dump())
    with explained_failures(), Steps("Inspecting"):
        data = Dataset(Listing.find(source, target, classes), cache, config)
        seconds = None
        with suppress(UniteError):
            seconds = estimate_seconds(config, *architectures(config), len(data.source), len(data.target), device)
        samples = [_measure(videos, cache, config.student.frames) for videos in (data.source, data.target)]
    domains = [_summarise(*pair) for pair in zip((data.source, data.target), samples, strict=True)]
    differences = compare(samples[0], samples[1], config.student.normalise_exposure)
    copies = [{canonical(video): str(video) for video in group} for group in data.duplicates()]
    stored = [entry.stat().st_size for entry in cache.entries if entry.exists()]
    return Inspection(
        classes=dict(zip(data.classes, np.bincount(data.labels, minlength=len(data.classes)).tolist(), strict=True)),
        source=domains[0],
        target=domains[1],
        unreadable={error.video: error.reason for error in data.unreadable.values()},
        duplicates=[list(group.values()) for group in copies if len(group) > 1],
        repeated=_repeated(data.listing),
        differences=differences,
        verdict=conclusion(differences),
        problems=data.problems(),
        notes=_size_notes(*domains) if "actor_size" in differences and differences["actor_size"].matters else [],
        preset=config.preset,
        cache_bytes=sum(stored),
        uncached=len(cache.entries) - len(stored),
        estimated_seconds=seconds,
    )


class _CountingCache(FrameCache):
    """A run also caches the videos that its crops and windows come from."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.entries: set[Path] = set()

    def add(self, video: Video) -> CachedVideo:
        cached = super().add(video)
        self.entries.add(cached.entry)
        return cached

    def _forecast(self, videos: int) -> None:
        """`inspect` gives the measured size instead."""


def _repeated(listing: Listing) -> dict[str, str]:
    source, target = (Counter(map(canonical, videos)) for videos in (listing.source, listing.target))
    places = {video: "more than once in the source" for video, count in source.items() if count > 1}
    places |= {video: "more than once in the target" for video, count in target.items() if count > 1}
    places |= {video: "in both the source and the target" for video in source if video in target}
    return {str(video): place for video, place in places.items()}


def _measure(videos: Sequence[CachedVideo], cache: FrameCache, frames: int) -> Measures:
    if not videos:
        return Measures([], [], [])
    sample = [videos[index] for index in even_positions(len(videos), _MEASURED_VIDEOS)]
    sizes = zip(sample, actor_sizes(sample, cache, frames), strict=True)
    return Measures(
        seconds=[video.seconds for video in videos],
        looks=[look_of(cache.read(video, even_positions(video.count, 4))) for video in sample],
        actor_sizes=[size * min(video.size) / min(_picture_size(video)) for video, size in sizes if size],
    )


def _summarise(videos: Sequence[CachedVideo], measures: Measures) -> DomainSummary:
    if not videos:
        return DomainSummary(0, {}, {}, {})
    lengths = np.quantile(measures.seconds, [0, 0.5, 1]).tolist()
    return DomainSummary(
        videos=len(videos),
        seconds=dict(zip(("shortest", "median", "longest"), lengths, strict=True)),
        sizes=dict(Counter(f"{width}x{height}" for width, height in map(_picture_size, videos)).most_common()),
        look={name: float(np.median([look[name] for look in measures.looks])) for name in measures.looks[0]},
        actor_size=measures.actor_size,
        crops=sum(video.video.box is not None for video in videos),
    )


def _picture_size(cached: CachedVideo) -> tuple[int, int]:
    """Before any cropping."""
    box = cached.video.box or WHOLE
    return round(cached.size[0] / box.width), round(cached.size[1] / box.height)


def _size_notes(source: DomainSummary, target: DomainSummary) -> list[str]:
    assert source.actor_size and target.actor_size
    small, name, other = (
        (source, "source", "target") if source.actor_size < target.actor_size else (target, "target", "source")
    )
    times = max(source.actor_size, target.actor_size) / min(source.actor_size, target.actor_size)
    if small.crops:
        outcome = f"{small.crops} of its {small.videos} clips are crops around them"
    else:
        outcome = "Its clips are used whole, which costs accuracy. Use a higher resolution, or a closer view"
    return [f"The {name}'s actors are {times:.1f} times smaller than the {other}'s. {outcome}."]
