"""Turn one region's verdicts on each step into segments, as they arrive and in bounded memory.

Time passes in steps, from one sampled frame to the next. A window spans several.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unite_sdk.runtime.watching.segment import Segment
from unite_sdk.video.areas import Box
from unite_sdk.video.clock import Jumps


class Step(NamedTuple):
    start: float
    end: float
    is_moving: bool


class Verdict(NamedTuple):
    step: Step
    label: str | None
    confidence: float
    known_at: float
    box: Box | None = None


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
            yield replace(piece(resumed - skipped, resumed), label=None, confidence=0.0, reported=None, box=None)
            start = resumed
    if end > start or not is_inside.any():
        yield piece(start, end)


class Segmenter:
    """A label takes over once it has held for `hold` steps. A pause shorter than `patience` steps is bridged."""

    def __init__(self, source: str, hold: int, patience: int, region: int = 0) -> None:
        self._source = source
        self._hold = hold
        self._patience = patience
        self._region = region
        self._start: float | None = None
        self._end = 0.0
        self._last: Verdict | None = None
        self._dissent: list[Verdict] = []
        self._begin(None, reported=0.0)

    def add(self, verdict: Verdict) -> Iterator[Segment]:
        """With `finish`, gives every action's `start`, and segments that cover the time without gaps."""
        self._end = verdict.step.end
        if self._start is None:
            self._start = verdict.step.start
        if verdict.label == self.label:
            self._agree([verdict])
            return
        self._dissent.append(verdict)
        run = self._dissent[-self._hold :]
        if verdict.label and [other.label for other in run] == [verdict.label] * self._hold:
            yield from self._change(verdict.label, run)
        elif len(self._dissent) >= self._patience:
            if self.label:
                yield from self._change(None, self._dissent)
            self._dissent = self._dissent[1 - self._hold :]

    def finish(self) -> Iterator[Segment]:
        if self.label and len(self._dissent) >= self._hold:
            yield from self._change(None, self._dissent)
        yield from self._close(self._end)

    def _begin(self, label: str | None, reported: float) -> None:
        self.label = label
        self._reported = reported
        self._confidence = 0.0
        self._count = 0
        self._box: Box | None = None
        self._boxed = 0

    def _agree(self, verdicts: list[Verdict]) -> None:
        self._confidence += sum(verdict.confidence for verdict in verdicts)
        self._count += len(verdicts)
        for box in (verdict.box for verdict in verdicts if verdict.box):
            self._box = box.union(self._box or box)
            self._boxed += 1
        self._last = verdicts[-1]
        self._dissent = []

    def _change(self, label: str | None, run: list[Verdict]) -> Iterator[Segment]:
        # Movement begins or ends somewhere inside a step, so an edge with stillness goes in that step's middle.
        before, edge = [self._last, *self._dissent][-len(run) - 1], run[0].step.start
        if label and before and not before.step.is_moving:
            edge = (run[0].step.start + run[0].step.end) / 2
        elif not label and before and not run[0].step.is_moving:
            edge = (before.step.start + before.step.end) / 2
        yield from self._close(edge)
        self._start = edge
        self._begin(label, run[-1].known_at)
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
            self.label,
            self._confidence / max(self._count, 1),
            kind="start" if end is None else "segment",
            reported=self._reported if self.label else None,
            box=self._box if self.label and 2 * self._boxed >= self._count else None,
            region=self._region,
        )
