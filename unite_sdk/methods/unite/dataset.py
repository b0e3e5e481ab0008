"""The videos of a run: found, checked and cached."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from unite_sdk.common.progress import duration, say
from unite_sdk.data.cache import CachedVideo, FrameCache, too_many_unreadable
from unite_sdk.datasets.labels import NONE_OF_THESE, canonical
from unite_sdk.methods.unite.config import Config
from unite_sdk.methods.unite.footage import cut_recordings, cut_regions, measure_windowing
from unite_sdk.methods.unite.listing import Listing
from unite_sdk.methods.unite.negatives import Negatives
from unite_sdk.runs.inputs import fingerprint_of
from unite_sdk.runtime.manifest import WEIGHTS
from unite_sdk.video.identity import Video
from unite_sdk.video.recordings import Windowing
from unite_sdk.video.sampling import even_positions

_HELD_OUT_SHARE = 0.1
_MAX_HELD_OUT_PER_CLASS = 20


class Dataset:
    """The listing's readable videos. Given a `config`, windows and regions replace the target's long or wide ones.

    Labelled clips that the target lacks are added at its end.
    """

    def __init__(self, listing: Listing, cache: FrameCache, config: Config | None = None) -> None:
        self.listing, self.cache, self.classes = listing, cache, listing.classes
        named = dict.fromkeys([*listing.source, *listing.target, *listing.given])
        readable, self.unreadable = cache.add_all(list(named))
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
        self.own_videos = len(self.target)
        """How many of the target's videos are not there only for their labels."""
        self.given: dict[int, int] = {}
        """The labels that a person gave, by position in the target."""
        ordinary = self._add_labelled(readable) if listing.given else []
        if ordinary and not (config and config.takes_negatives and self.windowing):
            say(f'This model cannot learn "{NONE_OF_THESE}", so {len(ordinary)} such clips are left out.')
            ordinary = []
        self.negatives = Negatives()
        if config and (negatives := listing.negatives + ordinary) and not self.problems():
            self.negatives = Negatives.cut(negatives, cache, self.windowing, config.footage.max_windows)
            self.unreadable |= self.negatives.unreadable
        self.digests = {cached.video: cached.video.digest() for cached in self.source + self.target}

    def _measure_windowing(self, config: Config) -> Windowing | None:
        if (start := self.listing.start) and not self.source:
            return start.manifest.windowing
        actions = [label for label in range(self.listing.known) if label not in self.backgrounds]
        by_class = [[self.source[index] for index in np.flatnonzero(self.labels == label)] for label in actions]
        return measure_windowing(by_class, self.cache, config.student.frames)

    def _cut_recordings(self, config: Config) -> None:
        self.windowing = windowing = self._measure_windowing(config)
        if not windowing:
            return
        self.recordings = [cached for cached in self.target if cached.seconds > windowing.long_after]
        self.source = self.in_regions(self.source, most=1)
        clips = self.in_regions([cached for cached in self.target if cached.seconds <= windowing.long_after])
        self.target = clips
        self.is_window, self.idle = np.zeros((2, len(clips)), dtype=bool)
        if not self.recordings:
            return
        cut = cut_recordings(self.recordings, self.cache, windowing, config.footage.max_windows)
        # A named background class gets as many idle windows as an average action has.
        wanted = 0 if self.background is None else len(cut.active) // (len(self.classes) - len(self.backgrounds))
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

    def _add_labelled(self, readable: dict[Video, CachedVideo]) -> list[Video]:
        """Returns the clips that show none of the classes. They leave the target."""
        listed = {
            readable[video]: self.background if label is None else label
            for video, label in self.listing.given.items()
            if video in readable
        }
        places = {_identity(cached): index for index, cached in enumerate(self.target)}
        outside = [cached for cached, label in listed.items() if label is not None and _identity(cached) not in places]
        framed = dict(zip(outside, self.in_regions(outside, most=1), strict=True))
        labels = {_identity(framed.get(cached, cached)): label for cached, label in listed.items()}
        kept = [index for index, cached in enumerate(self.target) if labels.get(_identity(cached), 0) is not None]
        added = {_identity(cached): cached for cached in framed.values() if _identity(cached) not in places}
        self.target = [*(self.target[index] for index in kept), *added.values()]
        self.own_videos = len(kept)
        self.is_window, self.idle = (np.pad(flags[kept], (0, len(added))) for flags in (self.is_window, self.idle))
        found = (labels.get(_identity(cached)) for cached in self.target)
        self.given = {index: label for index, label in enumerate(found) if label is not None}
        self.idle[list(self.given)] = False
        return [cached.video for cached, label in listed.items() if label is None]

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
        listing = self.listing
        sets = {"source": listing.source, "target": listing.target, "labelled": list(listing.given)}
        problems = too_many_unreadable({name: videos for name, videos in sets.items() if videos}, self.unreadable)
        if self.recordings and self.idle.all():
            problems.append("Nothing moves in what was sampled of the target's recordings. Add footage with activity.")
        counts = Counter(self.labels.tolist() if listing.source else range(listing.known))
        counts.update(
            label
            for video, label in listing.given.items()
            if label is not None and label >= listing.known and video not in self.unreadable
        )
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
        further: list[object] = [list(self.given.items())] if self.given else []
        if start := self.listing.start:
            further.append(start.manifest.files[WEIGHTS])
        return fingerprint_of(self.classes, self.labels.tolist(), content, *further)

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


def _identity(cached: CachedVideo) -> str:
    """The same for a copy of the clip, such as one sorted into a class folder."""
    return canonical(cached.video).digest()
