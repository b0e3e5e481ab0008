"""Follow each region from window to window, so that actions in different places each get their own segments."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from unite_sdk.runtime.decision import Decision
from unite_sdk.runtime.watching.segment import Segment
from unite_sdk.runtime.watching.timeline import Segmenter, Step, Verdict
from unite_sdk.video.activity import MIN_MOVING_STEPS
from unite_sdk.video.areas import WHOLE, Box

Decide = Callable[[np.ndarray], Decision]
Span = tuple[float, float]


class ScoredRegion(NamedTuple):
    extent: Box
    box: Box | None
    moving: Sequence[Span]
    """The window's steps in which it moved."""
    probabilities: np.ndarray | None
    """None if it is idle, when the model never sees it."""


class ScoredWindow(NamedTuple):
    steps: Sequence[Span]
    """Those that no earlier window reached."""
    span: Span
    regions: Sequence[ScoredRegion]


class _Vote(NamedTuple):
    centre: float
    weight: float
    probabilities: np.ndarray
    box: Box | None


class _Track:
    """One place's windows. A step takes the mean of those around it, which count for less the further away they are."""

    def __init__(self, segmenter: Segmenter, seconds: float) -> None:
        self.segmenter = segmenter
        self.extent = WHOLE
        self._seconds = seconds
        self._votes: deque[_Vote] = deque()
        self._moving: set[Span] = set()

    @property
    def is_free(self) -> bool:
        return not self._votes and not self.segmenter.label

    def add(self, region: ScoredRegion, span: Span, pending: Iterable[Span]) -> None:
        self.extent = region.extent
        self._moving |= set(region.moving).intersection(pending)
        if region.probabilities is not None:
            self._votes.append(_Vote(sum(span) / 2, len(region.moving) ** 2, region.probabilities, region.box))

    def verdict(self, span: Span, decide: Decide, now: float) -> Verdict:
        step = Step(*span, span in self._moving)
        self._moving.discard(span)
        while self._votes and self._votes[0].centre < step.start - self._seconds:
            self._votes.popleft()
        distances = [abs(vote.centre - sum(span) / 2) / self._seconds for vote in self._votes]
        weights = np.array([vote.weight for vote in self._votes]) * np.maximum(1 - np.array(distances), 0)
        if not step.is_moving or not weights.any():
            return Verdict(step, None, 0.0, now)
        decision = decide(weights @ np.array([vote.probabilities for vote in self._votes]) / weights.sum())
        return Verdict(step, decision.label, decision.confidence, now, self._votes[weights.argmax()].box)


class Tracks:
    """Turns one unbroken run of windows, each of `frames` steps and `seconds` long, into segments."""

    def __init__(self, source: str, frames: int, seconds: float, decide: Decide) -> None:
        self._source = source
        self._frames = frames
        self._seconds = seconds
        self._decide = decide
        self._tracks: list[_Track] = []
        self._new_track()

    def segments(self, windows: Iterable[ScoredWindow]) -> Iterator[Segment]:
        """Each action's `start` and `segment`, and a segment with no label for each stretch that none covers."""
        pending = deque[Span]()
        gaps = None
        now = 0.0
        for window in windows:
            gaps = gaps or _Gaps(window.steps[0][0])
            pending.extend(window.steps)
            now = window.steps[-1][1]
            for region, track in self._matched(window.regions):
                track.add(region, window.span, pending)
            while pending and pending[0][1] <= window.span[0] + self._seconds / 4:
                yield from gaps.among(self._judge(pending.popleft(), now))
        if gaps:
            for step in pending:
                yield from gaps.among(self._judge(step, now))
            last = [segment for track in self._tracks for segment in track.segmenter.finish()]
            yield from gaps.among(last, end=round(now, 3))

    def _judge(self, step: Span, now: float) -> list[Segment]:
        return [each for track in self._tracks for each in track.segmenter.add(track.verdict(step, self._decide, now))]

    def _matched(self, regions: Sequence[ScoredRegion]) -> Iterator[tuple[ScoredRegion, _Track]]:
        """The pairs that overlap most go first. A region that overlaps no track starts one."""
        left = dict(enumerate(regions))
        unmatched = self._tracks.copy()
        while left:
            pairs = [(place, track) for place in left for track in unmatched if not track.is_free]
            best = max(pairs, key=lambda pair: left[pair[0]].extent.overlap(pair[1].extent), default=None)
            if best and left[best[0]].extent.overlap(best[1].extent):
                place, track = best
            else:
                place = next(iter(left))
                track = next((track for track in unmatched if track.is_free), None) or self._new_track()
            unmatched = [other for other in unmatched if other is not track]
            yield left.pop(place), track

    def _new_track(self) -> _Track:
        hold = max(self._frames // 4, MIN_MOVING_STEPS)
        segmenter = Segmenter(self._source, hold, patience=max(self._frames, 3), region=len(self._tracks))
        self._tracks.append(_Track(segmenter, self._seconds))
        return self._tracks[-1]


class _Gaps:
    """Puts the time that no track's action covers in place of each track's own idle time."""

    def __init__(self, start: float) -> None:
        self._covered = round(start, 3)
        self._actions: dict[tuple[float, int], Segment] = {}
        """Those that reach beyond what is covered, by start and region."""
        self._confidence = 0.0

    def among(self, segments: Sequence[Segment], end: float | None = None) -> list[Segment]:
        """`segments` are all that one step brought, or the last ones."""
        if not segments:
            return []
        actions = [segment for segment in segments if segment.label]
        self._confidence = max((each.confidence for each in segments if not each.label), default=self._confidence)
        self._actions |= {(action.start, action.region): action for action in actions}
        gaps = []
        for key, action in sorted(self._actions.items()):
            gaps += self._until(action.start, action.source)
            if action.end is None:
                break
            self._covered = max(self._covered, action.end)
            del self._actions[key]
        if end is not None:
            gaps += self._until(end, segments[0].source)
        return sorted(actions + gaps, key=lambda segment: segment.start)

    def _until(self, end: float, source: str) -> list[Segment]:
        start = self._covered
        self._covered = max(start, end)
        return [Segment(source, start, end, None, self._confidence)] if end > start else []
