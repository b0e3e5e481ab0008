"""The videos of a run: found, checked and cached."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np

from unite_sdk.common.files import StrPath
from unite_sdk.common.progress import duration, say
from unite_sdk.data.cache import CachedVideo, FrameCache, too_many_unreadable
from unite_sdk.datasets.classes import class_indices, distinct_classes, read_class_names
from unite_sdk.datasets.discovery import find_labelled, find_videos, merge_labelled
from unite_sdk.errors import UniteError, UsageError
from unite_sdk.methods.unite.config import Config, FootageSettings
from unite_sdk.methods.unite.footage import cut_recordings, cut_regions, measure_windowing
from unite_sdk.methods.unite.negatives import Negatives
from unite_sdk.methods.unite.prompts import names_no_action
from unite_sdk.runs.inputs import fingerprint_of
from unite_sdk.video.identity import Video
from unite_sdk.video.recordings import Windowing
from unite_sdk.video.sampling import even_positions

_HELD_OUT_SHARE = 0.1
_MAX_HELD_OUT_PER_CLASS = 20


@dataclass(frozen=True)
class Listing:
    """What the user named, before anything is decoded."""

    classes: list[str]
    aliases: dict[str, str]
    source: list[Video]
    labels: list[int]
    target: list[Video]
    negatives: list[Video] = field(default_factory=list)
    """Footage in which none of the actions happens."""

    @classmethod
    def find(
        cls,
        source: StrPath | Sequence[StrPath],
        target: StrPath,
        class_names: StrPath | None = None,
        negatives: StrPath | None = None,
    ) -> "Listing":
        """`source` is one place, or several whose videos are merged and whose classes are matched by name."""
        places = [source] if isinstance(source, str | PathLike) else list(source)
        if not places:
            raise UsageError("The source is an empty list. Name at least one folder or list file.")
        sets = [find_labelled(place, "train") for place in places]
        labels = dict.fromkeys(label for _, labels in sets for label in labels)
        aliases = read_class_names(Path(class_names).expanduser(), labels) if class_names else {}
        videos, names = merge_labelled(places, sets, aliases)
        classes = distinct_classes(names)
        if len(classes) < 2:
            raise UniteError(
                f"{' with '.join(map(str, places))} has one class, {classes[0]!r}, and a classifier needs at least "
                "two. Give each class its own folder or label."
            )
        ordinary = find_videos(negatives) if negatives else []
        return cls(classes, aliases, videos, class_indices(names, classes, {}), find_videos(target, "train"), ordinary)

    def backgrounds(self, settings: FootageSettings) -> list[int]:
        """The classes that are never events."""
        if settings.background is not None:
            return class_indices([settings.background], self.classes, self.aliases)
        found = [index for index, name in enumerate(self.classes) if names_no_action(name)]
        return found if settings.find_background and len(found) < len(self.classes) else []


class Dataset:
    """The listing's readable videos. Given a `config`, windows and regions replace the target's long or wide ones."""

    def __init__(self, listing: Listing, cache: FrameCache, config: Config | None = None) -> None:
        self.listing, self.cache, self.classes = listing, cache, listing.classes
        readable, self.unreadable = cache.add_all(list(dict.fromkeys(listing.source + listing.target)))
        self.source = [readable[video] for video in listing.source if video in readable]
        self.labels = np.array(listing.labels, dtype=np.int64)[[video in readable for video in listing.source]]
        self.target = [readable[video] for video in listing.target if video in readable]
        self.backgrounds = listing.backgrounds(config.footage) if config else []
        self.background = next(iter(self.backgrounds), None)
        self.windowing: Windowing | None = None
        self.recordings: list[CachedVideo] = []
        self.is_window, self.idle = np.zeros((2, len(self.target)), dtype=bool)
        if config and config.footage.cut and not self.problems():
            self._cut_recordings(config)
        self.negatives = Negatives()
        if config and listing.negatives and not self.problems():
            self.negatives = Negatives.cut(listing.negatives, cache, self.windowing, config.footage.max_windows)
            self.unreadable |= self.negatives.unreadable
        self.digests = {cached.video: cached.video.digest() for cached in self.source + self.target}

    def _cut_recordings(self, config: Config) -> None:
        actions = [label for label in range(len(self.classes)) if label not in self.backgrounds]
        by_class = [[self.source[index] for index in np.flatnonzero(self.labels == label)] for label in actions]
        self.windowing = windowing = measure_windowing(by_class, self.cache, config.student.frames)
        self.recordings = [cached for cached in self.target if cached.seconds > windowing.long_after]
        self.source = self.in_regions(self.source, most=1)
        clips = self.in_regions([cached for cached in self.target if cached.seconds <= windowing.long_after])
        self.target = clips
        self.is_window, self.idle = np.zeros((2, len(clips)), dtype=bool)
        if not self.recordings:
            return
        cut = cut_recordings(self.recordings, self.cache, windowing, config.footage.max_windows)
        # A named background class gets as many idle windows as an average action has.
        wanted = 0 if self.background is None else len(cut.active) // len(actions)
        idle = [cut.idle[index] for index in even_positions(len(cut.idle), wanted)]
        say(
            f"Took {len(cut.active)} active and {len(idle)} idle windows of {windowing.seconds:.1f} s from "
            f"{len(self.recordings)} long recordings ({duration(sum(cached.seconds for cached in self.recordings))})."
        )
        windows, unreadable = self.cache.add_all(cut.active + idle)
        self.unreadable |= cut.unreadable | unreadable
        self.target = clips + list(windows.values())
        places = np.arange(len(self.target))
        self.is_window, self.idle = places >= len(clips), places >= len(places) - len(windows.keys() & idle)

    def in_regions(self, clips: Sequence[CachedVideo], most: int | None = None) -> list[CachedVideo]:
        """The clips, with up to `most` crops in place of each whose actors are small."""
        if not self.windowing:
            return list(clips)
        parts = [videos[:most] for videos in cut_regions(clips, self.cache, self.windowing)]
        crops = [video for clip, videos in zip(clips, parts, strict=True) for video in videos if video != clip.video]
        if not crops:
            return list(clips)
        say(f"Took {len(crops)} crops around the small actors of wide clips.")
        cached, _ = self.cache.add_all(crops)
        return [
            each
            for clip, videos in zip(clips, parts, strict=True)
            for each in [cached[video] for video in videos if video in cached] or [clip]
        ]

    def problems(self) -> list[str]:
        """What rules out training."""
        problems = too_many_unreadable({"source": self.listing.source, "target": self.listing.target}, self.unreadable)
        if self.recordings and self.idle.all():
            problems.append("Nothing moves in what was sampled of the target's recordings. Add footage with activity.")
        counts = Counter(self.labels.tolist())
        if empty := [name for index, name in enumerate(self.classes) if not counts[index]]:
            problems.append(f"No readable video is left in the class {', '.join(empty)}. Repair or replace its files.")
        return problems

    def duplicates(self) -> list[list[Video]]:
        """Groups of identical videos, within the source or the target or shared by them."""
        groups: dict[str, list[Video]] = {}
        for cached in self.source + self.target:
            groups.setdefault(self.digests[cached.video], []).append(cached.video)
        return [videos for videos in groups.values() if len(videos) > 1]

    def fingerprint(self) -> str:
        """Changes with the videos' content, order or labels, but not with where they are kept."""
        content = [[self.digests[cached.video] for cached in videos] for videos in (self.source, self.target)]
        if self.negatives.digests:
            content.append(self.negatives.digests)
        return fingerprint_of(self.classes, self.labels.tolist(), content)

    def held_out(self, seed: int) -> np.ndarray:
        """A mask of about a tenth of each class. Clips cut from one recording, and copies, stay together."""
        whole = {path: Video(path).digest() for path in {cached.video.path for cached in self.source}}
        recordings: dict[str, list[int]] = {}
        for index, cached in enumerate(self.source):
            recordings.setdefault(whole[cached.video.path], []).append(index)
        room = np.minimum(np.bincount(self.labels) * _HELD_OUT_SHARE, _MAX_HELD_OUT_PER_CLASS).astype(int)
        mask, groups = np.zeros(len(self.source), dtype=bool), list(recordings.values())
        for group in np.random.default_rng(seed).permutation(len(groups)):
            needed = np.bincount(self.labels[groups[group]], minlength=len(room))
            if (needed <= room).all():
                room -= needed
                mask[groups[group]] = True
        return mask
