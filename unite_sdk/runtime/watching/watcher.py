"""Follow each source in a thread of its own. All sources share one model, and its batches."""

import copy
import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import chain

from unite_sdk.common.cores import CORES
from unite_sdk.common.files import StrPath
from unite_sdk.common.progress import say
from unite_sdk.errors import UsageError, VideoError
from unite_sdk.runtime.alerts.outlets import Outlets
from unite_sdk.runtime.alerts.settings import OutletSettings
from unite_sdk.runtime.classifier import Classifier
from unite_sdk.runtime.watching.camera import BUFFERED_WINDOWS, END_DELAY_WINDOWS, Camera
from unite_sdk.runtime.watching.reporter import Reporter, model_name
from unite_sdk.runtime.watching.rules import Rule
from unite_sdk.runtime.watching.segment import Segment
from unite_sdk.runtime.watching.sources import Sources, find_sources, open_site
from unite_sdk.runtime.watching.status import Status
from unite_sdk.runtime.watching.timeline import on_clock
from unite_sdk.runtime.watching.windows import WindowScorer
from unite_sdk.video.identity import Video
from unite_sdk.video.playback import Playback
from unite_sdk.video.streams import Sample, Source

_RETRY_SECONDS = 0.5, 10.0
_POLL_SECONDS = 0.2
_Post = Segment | BaseException | None  # None when a thread is done
_Rules = Mapping[str, Rule]


@dataclass(frozen=True)
class Watch(Iterator[Segment]):
    """The segments of some sources, as they come."""

    _segments: Generator[Segment, None, None]
    _outlets: Outlets
    statuses: Sequence[Status]
    """Each source's progress and counts, kept up to date."""
    finish: Callable[[], None]
    """End once the live sources' actions in progress have been given. Safe in a signal handler, and in any thread."""

    def __next__(self) -> Segment:
        return next(self._segments)

    @property
    def metrics_url(self) -> str | None:
        return self._outlets.metrics_url

    def close(self) -> None:
        """End now."""
        self._segments.close()
        self._outlets.close()


def watch(
    classifier: Classifier,
    sources: Sources,
    window: float | None,
    fast: bool,
    site: StrPath | None = None,
    settings: OutletSettings | None = None,
) -> Watch:
    settings = settings or OutletSettings()
    layout = open_site(site)
    found = find_sources(sources, layout, settings.ca_file)
    if layout and not found:
        raise UsageError(f"{site} lists no cameras. Add `cameras:` to it, or name a source.")
    watcher = Watcher(classifier, window, fast)
    if not window and not classifier.manifest.windowing:
        say(f"This model does not record its clips' length, so windows are {watcher.seconds:g} s. Set `--window`.")
    return watcher.watch(found, layout.rules(found, watcher.actions) if layout else None, settings)


class Watcher:
    def __init__(self, classifier: Classifier, window: float | None, fast: bool) -> None:
        self._classifier = classifier
        self._fast = fast
        self._stop = threading.Event()
        self._scorer = WindowScorer(classifier, window, fast, self._stop)
        self.seconds = self._scorer.seconds
        self.actions = classifier.manifest.actions
        self._is_finishing = False  # not an Event, whose lock a signal handler must not take
        self._cameras: list[Camera] = []
        self._outbox: queue.Queue[_Post] = queue.Queue(64)

    def watch(self, sources: Sequence[Source], rules: Mapping[str, _Rules] | None, settings: OutletSettings) -> Watch:
        """Live sources all run at once, and files a few at a time. Each source's segments are in order."""
        statuses = [Status(source.name, is_live=isinstance(source.place, str)) for source in sources]
        model = model_name(self._classifier.manifest)
        outlets = Outlets(settings, statuses, model, self.actions, self.seconds)

        def follow(number: int) -> None:
            source = replace(sources[number], keeps_packets=bool(settings.snapshots))
            mine = rules[source.name] if rules else None
            longest_wait = max((rule.min_seconds for rule in (mine or {}).values()), default=0)
            recorder = outlets.recorder(source, longest_wait + (BUFFERED_WINDOWS + END_DELAY_WINDOWS) * self.seconds)
            reporter = Reporter(statuses[number], model, mine, recorder, outlets.send, self._post)
            try:
                self._follow(source, self._scorer_under(mine), reporter, is_alone=len(sources) == 1)
            except VideoError as error:
                reporter.status.has_failed = True
                reporter.report(Segment(source.name, 0, None, None, 0.0, "error", error=error.reason))
            reporter.status.progress = 1

        files = deque(number for number, source in enumerate(sources) if isinstance(source.place, Video))
        queues = [deque([number]) for number, source in enumerate(sources) if isinstance(source.place, str)]
        queues += [files] * min(CORES, len(files))
        return Watch(self._merged(queues, follow, outlets), outlets, statuses, self._finish)

    def follow(self, source: Source) -> Iterator[Segment]:
        """A file's segments, in the caller's thread."""
        playback = Playback(source, self._scorer.plan, CORES)
        with closing(playback.samples()) as samples:
            yield from _recorded(self._scorer.segments(source.name, samples, is_live=False), playback)

    def _finish(self) -> None:
        self._is_finishing = True

    def _merged(
        self, queues: Sequence[deque[int]], follow: Callable[[int], None], outlets: Outlets
    ) -> Generator[Segment, None, None]:
        def work(mine: deque[int]) -> None:
            try:
                for number in iter(lambda: _pop(mine), None):
                    if not self._stop.is_set():
                        follow(number)
                self._post(None)
            except BaseException as error:
                self._post(error)

        for mine in queues:
            threading.Thread(target=work, args=(mine,), daemon=True).start()
        try:
            for _ in queues:
                for item in iter(self._next, None):
                    if isinstance(item, BaseException):
                        raise item
                    yield item
        finally:
            self._stop.set()
            self._classifier.run.wait_until_idle()  # a thread still inside the back end would crash the exit
            outlets.close()

    def _post(self, item: _Post) -> None:
        while not self._stop.is_set():
            with suppress(queue.Full):
                return self._outbox.put(item, timeout=_POLL_SECONDS)
        return None

    def _next(self) -> _Post:
        """Finishing waits for no file, and for no camera that is silent."""
        while True:
            if self._is_finishing:
                buffers = [buffer for camera in self._cameras.copy() if (buffer := camera.buffer)]
                for buffer in buffers:
                    buffer.close()
                if not buffers and self._outbox.empty():
                    return None
            with suppress(queue.Empty):
                return self._outbox.get(timeout=_POLL_SECONDS)

    def _scorer_under(self, rules: _Rules | None) -> WindowScorer:
        """A rule's threshold acts on every step, as the model's own does. The batches stay shared."""
        thresholds = {name: rule.threshold for name, rule in (rules or {}).items() if rule.threshold is not None}
        if not thresholds:
            return self._scorer
        classifier = copy.copy(self._classifier)
        manifest = classifier.manifest
        classifier.manifest = manifest.model_copy(update={"thresholds": manifest.thresholds | thresholds})
        return WindowScorer(classifier, self.seconds, self._fast, self._stop)

    def _follow(self, source: Source, scorer: WindowScorer, reporter: Reporter, is_alone: bool) -> None:
        """A lost stream is retried for ever; a lone one that never opens is an error."""
        camera = Camera(scorer, reporter, self._stop)
        if isinstance(source.place, str):
            self._cameras.append(camera)
        delay = _RETRY_SECONDS[0]
        while not self._stop.is_set() and not self._is_finishing:
            playback = Playback(source, scorer.plan, CORES if is_alone else 1)
            samples = playback.samples()
            try:
                if not (first := next(samples, None)):
                    raise VideoError(source, "it has no frames")
            except VideoError as error:
                if isinstance(source.place, Video) or (is_alone and not source.was_live):
                    raise
                reason = error.reason
            else:
                if not first.is_live:
                    with closing(samples):
                        return _read_through(chain([first], samples), playback, scorer, reporter)
                source = replace(source, was_live=True)
                reason = camera.watch(first, samples)
                delay = _RETRY_SECONDS[0]
            if not self._is_finishing and not self._stop.is_set():
                camera.lose(reason)
            self._stop.wait(delay)
            delay = min(2 * delay, _RETRY_SECONDS[1])
        return None


def _read_through(samples: Iterator[Sample], playback: Playback, scorer: WindowScorer, reporter: Reporter) -> None:
    status = reporter.status
    status.is_live = False

    def counted() -> Iterator[Sample]:
        for sample in samples:
            status.progress = sample.progress
            status.watched = sample.time
            yield sample

    for segment in _recorded(scorer.segments(status.name, counted(), is_live=False), playback):
        if segment.warning:
            say(f"Partly read: {status.name}: {segment.warning}")
        reporter.report(segment)


def _recorded(segments: Iterator[Segment], playback: Playback) -> Iterator[Segment]:
    """A file's finished segments, at the times that a player shows. The last says what could not be read."""
    for segment in segments:
        if segment.kind == "segment":
            *pieces, last = on_clock(segment, playback.findings.jumps)
            yield from pieces
            is_final = segment.end == round(playback.time, 3)
            yield replace(last, warning=playback.findings.warning) if is_final else last


def _pop(numbers: deque[int]) -> int | None:
    with suppress(IndexError):
        return numbers.popleft()
    return None
