"""The videos of a run: found, checked and cached."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unite_sdk.data.cache import CachedVideo, FrameCache
from unite_sdk.errors import UniteError, VideoError
from unite_sdk.progress import say, track
from unite_sdk.video.classes import class_indices, distinct_classes, read_class_names
from unite_sdk.video.discovery import StrPath, find_labelled, find_videos
from unite_sdk.video.identity import Video
from unite_sdk.video.workers import map_ahead

MAX_UNREADABLE_SHARE = 0.1
_ALWAYS_TOLERATED = 2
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

    @classmethod
    def find(cls, source: StrPath, target: StrPath, class_names: StrPath | None = None) -> "Listing":
        videos, names = find_labelled(source)
        aliases = read_class_names(Path(class_names), names) if class_names else {}
        classes = distinct_classes(aliases.get(name, name) for name in names)
        if len(classes) < 2:
            raise UniteError(
                f"{source} has one class, {classes[0]!r}, and a classifier needs at least two. "
                "Give each class its own folder or label."
            )
        return cls(classes, aliases, videos, class_indices(names, classes, aliases), find_videos(target))


class Dataset:
    """The listing's readable videos."""

    def __init__(self, listing: Listing, cache: FrameCache) -> None:
        self.listing, self.cache, self.classes = listing, cache, listing.classes
        videos = list(dict.fromkeys(listing.source + listing.target))
        say(
            f"Frame cache: about {cache.expected_bytes(len(videos)) / 1e9:.1f} GB for {len(videos)} videos, "
            f"of {cache.budget / 1e9:.1f} GB allowed. What does not fit is decoded on demand."
        )
        cache.protect(videos)
        results = dict(zip(videos, track(map_ahead(self._add, videos), "Reading videos", len(videos)), strict=True))
        readable = {video: result for video, result in results.items() if isinstance(result, CachedVideo)}
        self.unreadable = {video: result for video, result in results.items() if isinstance(result, VideoError)}
        self.source = [readable[video] for video in listing.source if video in readable]
        self.labels = np.array(listing.labels, dtype=np.int64)[[video in readable for video in listing.source]]
        self.target = [readable[video] for video in listing.target if video in readable]
        self.digests = {video: video.digest() for video in readable}

    def problems(self) -> list[str]:
        """What rules out training."""
        problems = []
        for name, videos in (("source", self.listing.source), ("target", self.listing.target)):
            lost = sum(video in self.unreadable for video in videos)
            if lost > max(MAX_UNREADABLE_SHARE * len(videos), _ALWAYS_TOLERATED) or lost == len(videos):
                problems.append(f"{lost} of the {len(videos)} {name} videos are unreadable. Repair or remove them.")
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
        return hashlib.sha256(json.dumps([self.classes, self.labels.tolist(), content]).encode()).hexdigest()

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

    def _add(self, video: Video) -> CachedVideo | VideoError:
        try:
            return self.cache.add(video)
        except VideoError as error:
            return error
