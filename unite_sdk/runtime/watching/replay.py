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
from unite_sdk.video.streams import Source
from unite_sdk.video.workers import map_ahead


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
        cls, classifier: Classifier, videos: Sequence[Video], window: float | None, fast: bool, title: str
    ) -> "Replay":
        stop = threading.Event()
        scorer = WindowScorer(classifier, window, fast, stop)
        videos = list(dict.fromkeys(videos))

        def score(video: Video) -> Recording | None:
            playback = Playback(Source(str(video), video), scorer.plan, max(CORES // len(videos), 1))
            try:
                with closing(playback.samples()) as samples:
                    windows = list(scorer.scored(samples, is_live=False))
                if not windows:
                    raise VideoError(video, "it is too short to watch")
            except VideoError as error:
                say(f"Not scored: {error}")
                return None
            if warning := playback.findings.warning:
                say(f"Partly read: {video}: {warning}")
            return Recording(str(video), windows, playback.findings.jumps)

        try:
            recordings = list(filter(None, track(map_ahead(score, videos), title, len(videos))))
        finally:
            stop.set()
            classifier.run.wait_until_idle()  # a thread still inside the back end would crash the exit
        if not recordings:
            raise UniteError(f"None of the {len(videos)} videos could be watched. Repair or replace them.")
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
