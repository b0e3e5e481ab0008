"""Turn the scores of overlapping windows into segments, as they arrive and in bounded memory.

Time passes in steps, from one sampled frame to the next. A window spans several.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unite_sdk.runtime.manifest import Manifest
from unite_sdk.runtime.watching.segment import Segment
from unite_sdk.video.clock import Jumps

_SURE_ENOUGH = 0.35


class Step(NamedTuple):
    start: float
    end: float
    is_moving: bool


class ScoredWindow(NamedTuple):
    steps: Sequence[Step]
    """Those that no earlier window reached."""
    span: tuple[float, float]
    probabilities: np.ndarray | None
    """None for an idle window, which the model never sees."""
    weight: float


class Verdict(NamedTuple):
    step: Step
    label: str | None
    confidence: float
    known_at: float


def confidence_between(classes: int, share: float = _SURE_ENOUGH) -> float:
    """`share` of the way from chance to certainty."""
    return 1 / classes + share * (1 - 1 / classes)


def smooth(windows: Iterable[ScoredWindow], manifest: Manifest, seconds: float) -> Iterator[Verdict]:
    """Each step takes the mean of the windows around it, which count for less the further away their centre is."""
    default = confidence_between(len(manifest.classes))
    steps, votes, now = deque[Step](), deque[ScoredWindow](), 0.0

    def verdict(step: Step) -> Verdict:
        while votes and sum(votes[0].span) / 2 < step.start - seconds:
            votes.popleft()
        distances = [abs(sum(vote.span) - step.start - step.end) / 2 / seconds for vote in votes]
        weights = np.array(
            [vote.weight * max(1 - distance, 0) for vote, distance in zip(votes, distances, strict=True)]
        )
        if not step.is_moving or not weights.any():
            return Verdict(step, None, 0.0, now)
        scores = weights @ np.array([vote.probabilities for vote in votes]) / weights.sum()
        name, confidence = manifest.classes[scores.argmax()], float(scores.max())
        is_action = name != manifest.background and confidence >= manifest.thresholds.get(name, default)
        return Verdict(step, name if is_action else None, confidence, now)

    for window in windows:
        steps.extend(window.steps)
        votes.extend([window] if window.probabilities is not None else [])
        now = window.span[1]
        while steps and steps[0].end <= window.span[0] + seconds / 4:
            yield verdict(steps.popleft())
    yield from map(verdict, steps)


def on_clock(segment: Segment, jumps: Jumps) -> Iterator[Segment]:
    """From playing time to the file's own. No action covers the time that a jump skips, which nobody recorded."""
    assert segment.end is not None

    def piece(start: float, end: float) -> Segment:
        reported = None if segment.reported is None else float(jumps.on_clock(segment.reported))
        return replace(segment, start=round(start, 3), end=round(end, 3), reported=reported)

    # Rounded as the segments' times are, so that each jump falls in exactly one.
    jumps = replace(jumps, at=jumps.at.round(3))
    start, end = jumps.on_clock(np.array([segment.start, segment.end])).tolist()
    is_inside = (segment.start < jumps.at) & (jumps.at <= segment.end)
    if segment.label:
        resumptions = jumps.on_clock(jumps.at[is_inside])
        for resumed, skipped in zip(resumptions.tolist(), jumps.skipped[is_inside].tolist(), strict=True):
            yield piece(start, resumed - skipped)
            yield replace(piece(resumed - skipped, resumed), label=None, confidence=0.0, reported=None)
            start = resumed
    if end > start or not is_inside.any():
        yield piece(start, end)


class Segmenter:
    """A label takes over once it has held for `hold` steps. A pause shorter than `patience` steps is bridged."""

    def __init__(self, source: str, hold: int, patience: int) -> None:
        self._source, self._hold, self._patience = source, hold, patience
        self._label: str | None = None
        self._start: float | None = None
        self._reported, self._confidence, self._count = 0.0, 0.0, 0
        self._last: Verdict | None = None
        self._dissent: list[Verdict] = []

    def segments(self, verdicts: Iterable[Verdict]) -> Iterator[Segment]:
        """Every action's `start`, and segments that cover the time without gaps."""
        end = 0.0
        for verdict in verdicts:
            end = verdict.step.end
            if self._start is None:
                self._start = verdict.step.start
            if verdict.label == self._label:
                self._agree([verdict])
                continue
            self._dissent.append(verdict)
            run = self._dissent[-self._hold :]
            if verdict.label and [other.label for other in run] == [verdict.label] * self._hold:
                yield from self._change(verdict.label, run)
            elif len(self._dissent) >= self._patience:
                if self._label:
                    yield from self._change(None, self._dissent)
                self._dissent = self._dissent[1 - self._hold :]
        if self._label and len(self._dissent) >= self._hold:
            yield from self._change(None, self._dissent)
        yield from self._close(end)

    def _agree(self, verdicts: list[Verdict]) -> None:
        self._confidence += sum(verdict.confidence for verdict in verdicts)
        self._count, self._last, self._dissent = self._count + len(verdicts), verdicts[-1], []

    def _change(self, label: str | None, run: list[Verdict]) -> Iterator[Segment]:
        # Movement begins or ends somewhere inside a step, so an edge with stillness goes in that step's middle.
        before, edge = [self._last, *self._dissent][-len(run) - 1], run[0].step.start
        if label and before and not before.step.is_moving:
            edge = (run[0].step.start + run[0].step.end) / 2
        elif not label and before and not run[0].step.is_moving:
            edge = (before.step.start + before.step.end) / 2
        yield from self._close(edge)
        self._label, self._start, self._reported, self._confidence, self._count = label, edge, run[-1].known_at, 0.0, 0
        self._agree(run)
        if label:
            yield self._segment(None)

    def _close(self, end: float) -> Iterator[Segment]:
        if self._start is not None and end > self._start:
            yield self._segment(end)

    def _segment(self, end: float | None) -> Segment:
        return Segment(
            self._source,
            round(self._start or 0, 3),
            None if end is None else round(end, 3),
            self._label,
            self._confidence / max(self._count, 1),
            kind="start" if end is None else "segment",
            reported=self._reported if self._label else None,
        )
