"""Footage in which none of the actions happens: windows to learn from, and a part to count false alarms on."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from unite_sdk.common.progress import duration, say
from unite_sdk.data.cache import CachedVideo, FrameCache, too_many_unreadable
from unite_sdk.errors import UniteError, VideoError
from unite_sdk.methods.unite.footage import cut_recordings, cut_regions
from unite_sdk.video.identity import Video
from unite_sdk.video.recordings import Windowing
from unite_sdk.video.sampling import even_positions

_HELD_OUT_ONE_IN = 5
_HELD_OUT_WINDOWS = 0.5  # of `limit`, so that watching them costs about what learning from the rest does
_CLIP_WINDOWS = 2  # anything longer is cut up


@dataclass(frozen=True)
class Negatives:
    windows: list[CachedVideo] = field(default_factory=list)
    held_out: list[Video] = field(default_factory=list)
    unreadable: dict[Video, VideoError] = field(default_factory=dict)
    digests: list[str] = field(default_factory=list)

    @classmethod
    def cut(cls, videos: Sequence[Video], cache: FrameCache, windowing: Windowing | None, limit: int) -> "Negatives":
        """Into at most `limit` windows, in which something moves, framed as `watch` would frame them."""
        assert windowing is not None
        readable, unreadable = cache.add_all(list(dict.fromkeys(videos)))
        if problems := too_many_unreadable({"negatives": videos}, unreadable):
            raise UniteError(" ".join(problems))
        learnt, held_out = _split(list(readable.values()), windowing.seconds, limit)
        clips = [cached for cached in learnt if cached.seconds <= _CLIP_WINDOWS * windowing.seconds]
        recordings = [cached for cached in learnt if cached.seconds > _CLIP_WINDOWS * windowing.seconds]
        found = [video for regions in cut_regions(clips, cache, windowing) for video in regions]
        if recordings:
            cut = cut_recordings(recordings, cache, windowing, limit)
            found += cut.active
            unreadable |= cut.unreadable
        windows, failed = cache.add_all([found[index] for index in even_positions(len(found), limit)])
        seconds = sum(cached.seconds for cached in readable.values())
        say(f"Took {len(windows)} windows with movement from {duration(seconds)} of negatives.")
        return cls(list(windows.values()), held_out, unreadable | failed, [video.digest() for video in readable])


def _split(videos: Sequence[CachedVideo], window: float, limit: int) -> tuple[list[CachedVideo], list[Video]]:
    """Up to a fifth is held out: the end of each long video, and some of the short ones."""
    share = min(1 / _HELD_OUT_ONE_IN, _HELD_OUT_WINDOWS * limit * window / sum(cached.seconds for cached in videos))
    learnt = []
    held_out = []
    owed = 0.0
    for cached in videos:
        video = cached.video
        owed += share * cached.seconds
        if owed >= cached.seconds:
            held_out.append(video)
            owed -= cached.seconds
        elif _CLIP_WINDOWS * window <= owed <= cached.seconds - _CLIP_WINDOWS * window:
            edge = round((video.start or 0) + cached.seconds - owed, 3)
            learnt.append(replace(cached, video=replace(video, end=edge), seconds=cached.seconds - owed))
            held_out.append(replace(video, start=edge))
            owed = 0
        else:
            learnt.append(cached)
    return learnt, held_out
