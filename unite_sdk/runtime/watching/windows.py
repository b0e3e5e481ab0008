"""Slide a window over an unbroken run of samples, and score what moves in it."""

import threading
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np

from unite_sdk.errors import UsageError
from unite_sdk.runtime.classifier import Classifier
from unite_sdk.runtime.watching.segment import Segment
from unite_sdk.runtime.watching.timeline import ScoredWindow, Segmenter, Step, smooth
from unite_sdk.video.activity import MIN_MOVING_STEPS, sustained
from unite_sdk.video.observer import Plan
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
        self.plan = Plan(self.seconds / self._sampling.frames, self._sampling.frames, self._sampling.size)
        self._idle_below = getattr(manifest.windowing, "idle_below", 0)
        self._classifier = classifier
        self._fast = fast
        self._stop = stop

    def segments(self, source: str, samples: Iterator[Sample], is_live: bool) -> Iterator[Segment]:
        """Each action's `start`, and segments that leave no time uncovered. Actions in different regions overlap."""
        frames, windows = self._sampling.frames, self._windows(samples)
        threads = self._classifier.threads(self._sampling.crops)
        scored = map(self._score, windows) if is_live else map_ahead(self._score, windows, threads)
        segmenter = Segmenter(source, hold=max(frames // 4, MIN_MOVING_STEPS), patience=max(frames, 3))
        return segmenter.segments(smooth(scored, self._classifier.manifest, self.seconds))

    def _windows(self, samples: Iterator[Sample]) -> Iterator[tuple[list[Sample], int]]:
        """Each window's samples, half a window apart, and how many of its steps are new."""
        frames = self._sampling.frames
        window = list(islice(samples, frames + 1))
        fresh = len(window) - 1
        while fresh > 0 and not self._stop.is_set():
            yield window, fresh
            arrived = list(islice(samples, frames // 2)) if len(window) > frames else []
            window, fresh = window[len(arrived) :] + arrived, len(arrived)

    def _score(self, window: tuple[list[Sample], int]) -> ScoredWindow:
        samples, fresh = window
        steps = [
            Step(before.time, after.time, after.sight.change >= self._idle_below) for before, after in pairwise(samples)
        ]
        moving, probabilities = sum(step.is_moving for step in steps), None
        if sustained(np.array([sample.sight.change for sample in samples[1:]])) >= self._idle_below:
            # One sample is spare: the one at the quieter end.
            first = int(samples[-1].sight.change > samples[1].sight.change)
            clip = np.stack([samples[min(first + at, len(steps))].sight.pixels for at in range(self._sampling.frames)])
            probabilities, _ = self._classifier.scores(Views([clip], self._sampling), self._fast, self._stop)
        return ScoredWindow(steps[-fresh:], (samples[0].time, samples[-1].time), probabilities, moving**2)
