"""Slide a window over an unbroken run of samples, and score what moves in it."""

import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import compress, islice, pairwise

import numpy as np

from unite_sdk.errors import UsageError
from unite_sdk.runtime.classifier import Classifier
from unite_sdk.runtime.decision import decide
from unite_sdk.runtime.drift import LiveDrift
from unite_sdk.runtime.watching.segment import Segment
from unite_sdk.runtime.watching.tracks import ScoredRegion, ScoredWindow, Span, Tracks
from unite_sdk.video.observer import Look, Plan, clip_places, is_active
from unite_sdk.video.streams import Sample
from unite_sdk.video.views import Views
from unite_sdk.video.workers import map_ahead

UNKNOWN_WINDOW_SECONDS = 2.0


class WindowScorer:
    """One serves all sources, from their own threads."""

    def __init__(self, classifier: Classifier, seconds: float | None, fast: bool, stop: threading.Event) -> None:
        manifest = classifier.manifest
        if not manifest.input.can_stream:
            raise UsageError("This model classifies trimmed clips only. Use `unite predict`.")
        if seconds is not None and not 0.05 <= seconds <= 3600:
            raise UsageError(f"The window must be from 0.05 to 3600 seconds, not {seconds}.")
        self.seconds = seconds or getattr(manifest.windowing, "seconds", UNKNOWN_WINDOW_SECONDS)
        self._sampling = replace(manifest.sampling, clips=1)
        self.plan = Plan(
            step=self.seconds / self._sampling.frames,
            frames=self._sampling.frames,
            short_side=self._sampling.size,
            idle_below=getattr(manifest.windowing, "idle_below", 0),
            framing=getattr(manifest.windowing, "regions", None),
        )
        self._classifier = classifier
        self._fast = fast
        self._stop = stop
        self._drift = LiveDrift(manifest)

    def segments(self, source: str, samples: Iterator[Sample], is_live: bool) -> Iterator[Segment]:
        """Each action's `start`, and segments that leave no time uncovered. Actions in different regions overlap."""
        tracks = Tracks(source, self.plan.frames, self.seconds, partial(decide, manifest=self._classifier.manifest))
        return tracks.segments(self._checked_for_drift(source, self.scored(samples, is_live)))

    def scored(self, samples: Iterator[Sample], is_live: bool) -> Iterator[ScoredWindow]:
        windows = self._windows(samples)
        threads = self._classifier.threads(self._sampling.crops)
        return map(self._score, windows) if is_live else map_ahead(self._score, windows, threads)

    def _checked_for_drift(self, source: str, windows: Iterator[ScoredWindow]) -> Iterator[ScoredWindow]:
        for window in windows:
            for region in window.regions:
                if region.probabilities is not None:
                    self._drift.add(source, region.probabilities)
            yield window

    def _windows(self, samples: Iterator[Sample]) -> Iterator[tuple[list[Sample], list[Span]]]:
        """Each window's samples, half a window apart, and the steps that are new."""
        frames = self.plan.frames
        window = deque(islice(samples, 1), maxlen=frames + 1)
        fresh: list[Span] = []
        latest: list[Sample] = []
        for sample in samples:
            if self._stop.is_set():
                return
            fresh.append((window[-1].time, sample.time))
            window.append(sample)
            if sample.sight.looks is not None:
                latest = list(window)
                if len(window) > frames and len(fresh) >= frames // 2:
                    yield latest, fresh
                    fresh = []
                    latest = []
        if fresh:
            yield latest, fresh

    def _score(self, window: tuple[list[Sample], list[Span]]) -> ScoredWindow:
        samples, fresh = window
        if not samples:  # the last few steps, too few for an action
            return ScoredWindow(fresh, (fresh[-1][1] - self.seconds, fresh[-1][1]), [])
        regions = [self._score_region(look, samples) for look in samples[-1].sight.looks or []]
        return ScoredWindow(fresh, (samples[0].time, samples[-1].time), regions)

    def _score_region(self, look: Look, samples: list[Sample]) -> ScoredRegion:
        steps = list(pairwise(sample.time for sample in samples))
        levels = look.levels[-len(steps) :]
        moving = list(compress(steps, levels >= self.plan.idle_below))
        if not is_active(levels, self.plan.idle_below):
            return ScoredRegion(look.extent, look.box, moving, None)
        clip = look.clip
        if clip is None:
            clip = np.stack([samples[place].sight.pixels for place in clip_places(levels, self.plan.frames)])
        probabilities, _ = self._classifier.scores(Views([clip], self._sampling), self._fast, self._stop)
        return ScoredRegion(look.extent, look.box, moving, probabilities)
