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
from unite_sdk.methods.unite.dataset import Dataset, Listing
from unite_sdk.methods.unite.estimate import estimate_seconds
from unite_sdk.methods.unite.networks import architectures
from unite_sdk.methods.unite.presets import resolve_config
from unite_sdk.training.device import torch_device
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


@dataclass(frozen=True)
class Inspection:
    classes: dict[str, int]
    source: DomainSummary
    target: DomainSummary
    unreadable: dict[str, str]
    duplicates: list[list[str]]
    problems: list[str]
    """What would stop `adapt`."""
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
    return Inspection(
        classes=dict(zip(data.classes, np.bincount(data.labels, minlength=len(data.classes)).tolist(), strict=True)),
        source=_summarise(data.source, data.cache),
        target=_summarise(data.target, data.cache),
        unreadable={error.video: error.reason for error in data.unreadable.values()},
        duplicates=[[str(video) for video in group] for group in data.duplicates()],
        problems=data.problems(),
        preset=config.preset,
        cache_bytes=sum(
            entry.stat().st_size for entry in {v.entry for v in data.source + data.target} if entry.exists()
        ),
        estimated_seconds=seconds,
    )


def _summarise(videos: Sequence[CachedVideo], cache: FrameCache) -> DomainSummary:
    if not videos:
        return DomainSummary(0, {}, {}, {})
    lengths = np.quantile([video.seconds for video in videos], [0, 0.5, 1]).tolist()
    sample = [videos[index] for index in even_positions(len(videos), _MEASURED_VIDEOS)]
    looks = [_look(cache.read(video, even_positions(video.count, 4)).astype(np.float32)) for video in sample]
    return DomainSummary(
        videos=len(videos),
        seconds=dict(zip(("shortest", "median", "longest"), lengths, strict=True)),
        sizes=dict(Counter(f"{video.size[0]}x{video.size[1]}" for video in videos).most_common()),
        look={name: float(np.median([look[name] for look in looks])) for name in looks[0]},
    )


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
