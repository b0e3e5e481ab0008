"""Choose the stretch of a source that each event's snapshots show, and hold a live source's packets until then."""

import math
import threading
from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path

from unite_sdk.runtime.alerts.snapshots import Snapshots
from unite_sdk.runtime.watching.segment import Segment
from unite_sdk.video.excerpts import save_clip, save_picture
from unite_sdk.video.reels import Chunk, Reel, from_keyframe
from unite_sdk.video.streams import Source

MARGIN_SECONDS = 3
LONGEST_CLIP_SECONDS = 60
_LARGEST_HISTORY_BYTES = 100e6


@dataclass
class _Clip:
    path: Path
    start: float
    end: float
    chunks: list[Chunk]


class Recorder:
    def __init__(self, snapshots: Snapshots, source: Source, window: float, delay: float) -> None:
        """An event may be reported `delay` seconds after its start."""
        self._snapshots = snapshots
        self._source = source
        self._window = window
        self._history_seconds = delay + MARGIN_SECONDS
        self._template = b""
        self._groups: deque[list[Chunk]] = deque()
        """The history. Each group begins with a keyframe."""
        self._bytes = 0
        self._clips: dict[str | None, _Clip] = {}
        """Those whose end is still to come, by event."""
        self._lock = threading.Lock()

    def record(self, action: Segment) -> Segment:
        """Call it with an action's `start`, if it has one, and its `segment`."""
        if action.clip is None:
            picture, clip = self._snapshots.paths(action)
            action = replace(action, picture=str(picture), clip=str(clip))
            (self._begin_live if action.time else self._cut_recording)(action, picture, clip)
        with self._lock:
            if action.end is not None and (open_clip := self._clips.get(action.id)):
                open_clip.end = min(open_clip.end, action.end + MARGIN_SECONDS)
        return action

    def keep(self, reel: Reel, origin: float) -> None:
        """`origin` is the moment from which the segments' times count."""
        chunks = [chunk._replace(decoded=chunk.decoded - origin, shown=chunk.shown - origin) for chunk in reel.chunks]
        with self._lock:
            self._template = reel.template or self._template
            for clip in self._clips.values():
                clip.chunks += chunks
            for chunk in chunks:
                self._remember(chunk)
            if chunks:
                self._save_clips(until=chunks[-1].decoded)

    def flush(self) -> None:
        """The connection has ended, so its clips end too."""
        with self._lock:
            self._save_clips(until=math.inf)
            self._groups.clear()
            self._bytes = 0

    def _cut_recording(self, action: Segment, picture: Path, clip: Path) -> None:
        end = min(action.end or action.start, action.start + LONGEST_CLIP_SECONDS)
        self._snapshots.save(save_picture, picture, self._source, (action.start + end) / 2, action.box)
        self._snapshots.save(save_clip, clip, self._source, action.start - MARGIN_SECONDS, end + MARGIN_SECONDS)

    def _begin_live(self, action: Segment, picture: Path, clip: Path) -> None:
        with self._lock:
            history = [chunk for group in self._groups for chunk in group]
            start = max(action.start, history[0].shown) if history else action.start
            moment = start + self._window / 2
            lead_in = Reel(self._template, list(from_keyframe(history, moment, moment)))
            self._snapshots.save(save_picture, picture, lead_in, moment, action.box)
            self._clips[action.id] = _Clip(clip, start - MARGIN_SECONDS, start + LONGEST_CLIP_SECONDS, history)

    def _remember(self, chunk: Chunk) -> None:
        groups = self._groups
        if chunk.is_keyframe:
            groups.append([])
        if groups:
            groups[-1].append(chunk)
            self._bytes += len(chunk.content)
        earliest = chunk.decoded - self._history_seconds
        while self._bytes > _LARGEST_HISTORY_BYTES or (len(groups) > 1 and groups[1][0].shown < earliest):
            self._bytes -= sum(len(each.content) for each in groups.popleft())

    def _save_clips(self, until: float) -> None:
        for event, clip in list(self._clips.items()):
            if clip.end <= until:
                del self._clips[event]
                self._snapshots.save(save_clip, clip.path, Reel(self._template, clip.chunks), clip.start, clip.end)
