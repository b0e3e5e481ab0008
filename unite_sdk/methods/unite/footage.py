"""Make a target like the source's clips: cut long recordings into windows, and wide pictures into regions."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, zip_longest
from pathlib import Path
from typing import TypeVar

import numpy as np

from unite_sdk import __version__
from unite_sdk.common.cores import CORES
from unite_sdk.common.progress import track
from unite_sdk.data.cache import CachedVideo, FrameCache
from unite_sdk.errors import VideoError
from unite_sdk.training import distributed
from unite_sdk.video.activity import FINE_SIDE, IDLE_BELOW, clip_activity
from unite_sdk.video.areas import Box
from unite_sdk.video.identity import Video
from unite_sdk.video.lookout import may_need_zoom
from unite_sdk.video.pixels import Pixels
from unite_sdk.video.recordings import Window, Windowing, find_windows
from unite_sdk.video.regions import Framing, actor_size
from unite_sdk.video.sampling import clip_positions, even_positions
from unite_sdk.video.views import Sampling, boxes_in
from unite_sdk.video.workers import isolated, map_ahead

Item = TypeVar("Item")

_SHORTEST_WINDOW, _SHORTEST_RECORDING = 0.1, 12
_RECORDING_CLIPS = 5
_MEASURED_PER_CLASS = 8
_MEASURED_CLIPS = 100
_SCANNED_PER_WINDOW = 20  # enough to fill the set when a twentieth of the time is active
_FREE_PIXELS = 1e10  # over all recordings: an hour of 240p, or three minutes of 1080p


@dataclass(frozen=True)
class Cut:
    active: list[Video]
    idle: list[Video]
    unreadable: dict[Video, VideoError]


def measure_windowing(by_class: Sequence[Sequence[CachedVideo]], cache: FrameCache, steps: int) -> Windowing:
    """From the source's clips of each action. Stillness means idle only if every action clearly moves."""
    lengths = [video.seconds for videos in by_class for video in videos]
    typical, longer = np.quantile(lengths, [0.5, 0.95]).tolist()

    def activity(videos: Sequence[CachedVideo]) -> float:
        sample = [videos[index] for index in even_positions(len(videos), _MEASURED_PER_CLASS)]
        spread = np.linspace(0, 1, steps + 1)
        clips = (cache.read(video, (spread * (video.count - 1)).round().astype(int)) for video in sample)
        return float(np.median([clip_activity(clip) for clip in clips]))

    return Windowing(
        seconds=round(max(typical, _SHORTEST_WINDOW), 3),
        steps=steps,
        long_after=round(max(_RECORDING_CLIPS * typical, 2 * longer, _SHORTEST_RECORDING), 3),
        idle_below=IDLE_BELOW if min(map_ahead(activity, by_class)) > 2 * IDLE_BELOW else 0,
        regions=measure_framing(list(chain.from_iterable(by_class)), cache, steps),
    )


def measure_framing(clips: Sequence[CachedVideo], cache: FrameCache, frames: int) -> Framing:
    sample = [clips[index] for index in even_positions(len(clips), _MEASURED_CLIPS)]
    return Framing.of(actor_sizes(sample, cache, frames), [min(clip.size) for clip in sample])


def actor_sizes(clips: Sequence[CachedVideo], cache: FrameCache, frames: int) -> list[float]:
    """As shares of each clip's short side, and 0 where nothing moves."""
    return list(map_ahead(lambda clip: actor_size(_middle_clip(clip, cache, frames), clip.size), clips))


def cut_regions(clips: Sequence[CachedVideo], cache: FrameCache, windowing: Windowing) -> list[list[Video]]:
    """For each clip, the crops that `predict` would look at, busiest first. A tight clip stands for itself."""
    framing = windowing.regions
    if not framing or not any(framing.can_zoom(clip.size) for clip in clips):
        return [[clip.video] for clip in clips]

    def regions(clip: CachedVideo) -> list[Video]:
        video = clip.video
        if video.box or not may_need_zoom(_middle_clip(clip, cache, windowing.steps), clip.size, framing):
            return [video]
        find = partial(isolated, boxes_in, video, windowing.steps, framing)
        try:
            boxes = cache.remembered(video, (__version__, framing, windowing.steps), find)
        except VideoError:  # its frames are cached, so it can still be used whole
            return [video]
        return [replace(video, box=Box(*box)) for box in boxes] or [video]

    return distributed.map_on_node(
        lambda mine: list(track(map_ahead(regions, mine), "Finding actors", len(mine))), clips
    )


def _middle_clip(clip: CachedVideo, cache: FrameCache, frames: int) -> Pixels:
    sampling = Sampling(frames, FINE_SIDE)
    return cache.read(clip, clip_positions(clip.count, frames, sampling.clips)[sampling.middle_clip])


def cut_recordings(recordings: Sequence[CachedVideo], cache: FrameCache, windowing: Windowing, limit: int) -> Cut:
    """Cameras, which are folders, take turns; so do each camera's files; and each file offers its busiest first."""
    total = sum(recording.seconds for recording in recordings)
    threads = max(CORES // len(recordings), 1)

    def scan(recording: CachedVideo) -> list[Window] | VideoError:
        video, share = recording.video, recording.seconds / total
        budget = share * _SCANNED_PER_WINDOW * limit * windowing.seconds, share * _FREE_PIXELS

        def find() -> list[tuple[object, ...]]:
            windows = isolated(find_windows, video, windowing, *budget, threads)
            return [(window.video.start, window.video.end, window.video.box, window.activity) for window in windows]

        try:
            rows = cache.remembered(video, (__version__, windowing, budget), find)
        except VideoError as error:
            return error
        return [
            Window(Video(video.path, start, end, box and Box(*box)), activity) for start, end, box, activity in rows
        ]

    scans = distributed.map_on_node(
        lambda mine: list(track(map_ahead(scan, mine), "Finding activity", len(mine))), recordings
    )

    def in_turns(is_active: bool) -> list[Video]:
        cameras = defaultdict[Path, list[list[Video]]](list)
        for recording, windows in zip(recordings, scans, strict=True):
            if not isinstance(windows, VideoError):
                cameras[recording.video.path.parent].append([w.video for w in windows if bool(w.activity) == is_active])
        # Files in shuffled order, in case there are more of them than windows to take.
        rng = np.random.default_rng(0)
        return _interleaved(_interleaved(files[i] for i in rng.permutation(len(files))) for files in cameras.values())

    failed = {each.video: found for each, found in zip(recordings, scans, strict=True) if isinstance(found, VideoError)}
    return Cut(in_turns(True)[:limit], in_turns(False), failed)


def _interleaved(lists: Iterable[list[Item]]) -> list[Item]:
    return [item for item in chain.from_iterable(zip_longest(*lists)) if item is not None]
