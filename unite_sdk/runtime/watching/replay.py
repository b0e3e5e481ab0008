"""Score recordings once, and then see what `watch` would report under any thresholds."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from unite_sdk.common.cores import CORES
from unite_sdk.common.progress import say, track
from unite_sdk.errors import UniteError, VideoError
from unite_sdk.runtime.classifier import Classifier
from unite_sdk.runtime.decision import decide
from unite_sdk.runtime.manifest import Manifest
from unite_sdk.runtime.watching.segment import Segment
from unite_sdk.runtime.watching.timeline import on_clock
from unite_sdk.runtime.watching.tracks import ScoredWindow, Tracks
from unite_sdk.runtime.watching.windows import WindowScorer
from unite_sdk.video.clock import Jumps
from unite_sdk.video.identity import Video
from unite_sdk.video.playback import Playback
from unite_sdk.video.streams import Sample, Source


@dataclass(frozen=True)
class Recording:
    name: str
    windows: list[ScoredWindow]
    jumps: Jumps

    @property
    def seconds(self) -> float:
        return self.windows[-1].steps[-1][1] - self.windows[0].steps[0][0]


@dataclass(frozen=True)
class Replay:
    recordings: list[Recording]
    unreadable: int
    window: float

    @classmethod
    def of(
        cls, classifier: Classifier, videos: Sequence[Video], window: float | None, fast: bool, what: str
    ) -> "Replay":
        """`what` names the videos in messages."""
        stop = threading.Event()
        scorer = WindowScorer(classifier, window, fast, stop)
        videos = list(dict.fromkeys(videos))
        recordings: list[Recording] = []

        def percents() -> Iterator[int]:
            done = 0
            for number, video in enumerate(videos):
                for share in _score(scorer, video, recordings):
                    reached = int(100 * (number + share) / len(videos))
                    yield from range(done, reached)
                    done = reached

        try:
            list(track(percents(), f"Watching the {what}, in percent", 100))
        finally:
            stop.set()
            classifier.run.wait_until_idle()  # a thread still inside the back end would crash the exit
        if not recordings:
            raise UniteError(f"No video among the {what} could be read. Repair or replace them.")
        return cls(recordings, len(videos) - len(recordings), scorer.seconds)

    @property
    def hours(self) -> float:
        return sum(recording.seconds for recording in self.recordings) / 3600

    def segments(self, manifest: Manifest) -> Iterator[Segment]:
        """Under the manifest's thresholds."""
        for recording in self.recordings:
            tracks = Tracks(recording.name, manifest.sampling.frames, self.window, partial(decide, manifest=manifest))
            for segment in tracks.segments(recording.windows):
                if segment.kind == "segment":
                    yield from on_clock(segment, recording.jumps)


def _score(scorer: WindowScorer, video: Video, recordings: list[Recording]) -> Iterator[float]:
    """Yields the share that is done, and at the end adds a readable video to the `recordings`."""
    playback = Playback(Source(str(video), video), scorer.plan, CORES)
    windows = []
    share = 0.0

    def noted(sample: Sample) -> Sample:
        nonlocal share
        share = sample.progress
        return sample

    try:
        with closing(playback.samples()) as samples:
            for window in scorer.scored(map(noted, samples), is_live=False):
                windows.append(window)
                yield share
        if not windows:
            raise VideoError(video, "it has no frames")
    except VideoError as error:
        say(f"Not scored: {error}")
    else:
        if warning := playback.findings.warning:
            say(f"Partly read: {video}: {warning}")
        recordings.append(Recording(str(video), windows, playback.findings.jumps))
    yield 1
