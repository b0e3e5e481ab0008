"""Slide a window over each source. All sources share one model, and its batches."""

import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import chain
from os import PathLike, fspath

from unite_sdk.common.cores import CORES
from unite_sdk.common.files import StrPath
from unite_sdk.common.progress import say
from unite_sdk.datasets.folders import videos_in_tree
from unite_sdk.errors import VideoError
from unite_sdk.runtime.classifier import Classifier
from unite_sdk.runtime.watching.live import LiveBuffer
from unite_sdk.runtime.watching.segment import Segment
from unite_sdk.runtime.watching.timeline import on_clock
from unite_sdk.runtime.watching.windows import WindowScorer
from unite_sdk.video.identity import Video
from unite_sdk.video.playback import Playback
from unite_sdk.video.streams import Sample, Source

_BUFFERED_WINDOWS = 8
_RETRY_SECONDS = 0.5, 10.0
_POLL_SECONDS = 0.2
_Post = Segment | BaseException | None  # None when a thread is done
Sources = StrPath | int | Iterable[StrPath | int] | Mapping[str, StrPath | int]


@dataclass(frozen=True)
class Watch(Iterator[Segment]):
    """The segments of some sources, as they come."""

    _segments: Generator[Segment, None, None]
    finish: Callable[[], None]
    """End once the live sources' actions in progress have been given. Safe in a signal handler, and in any thread."""

    def __next__(self) -> Segment:
        return next(self._segments)

    def close(self) -> None:
        """End now."""
        self._segments.close()


def watch(classifier: Classifier, sources: Sources, window: float | None, fast: bool) -> Watch:
    given = [sources] if isinstance(sources, str | PathLike | int) else sources
    named = given.items() if isinstance(given, Mapping) else [(None, place) for place in given]
    found = [Source.of(str(place) if isinstance(place, int) else fspath(place), name) for name, place in named]
    watcher = Watcher(classifier, window, fast)
    if not window and not classifier.manifest.windowing:
        say(f"This model does not record its clips' length, so windows are {watcher.seconds:g} s. Set `--window`.")
    return watcher.watch([each for source in found for each in expanded(source)])


class Watcher:
    def __init__(self, classifier: Classifier, window: float | None, fast: bool) -> None:
        self._classifier = classifier
        self._stop = threading.Event()
        self._scorer = WindowScorer(classifier, window, fast, self._stop)
        self.seconds = self._scorer.seconds
        self._is_finishing = False  # not an Event, whose lock a signal handler must not take
        self._buffers: list[LiveBuffer] = []
        """Those of the live sources that have segments still to give."""

    def watch(self, sources: Sequence[Source]) -> Watch:
        """Live sources all run at once, and files a few at a time. Each source's segments are in order."""
        return Watch(self._merged(_told_apart(sources)), self._finish)

    def _finish(self) -> None:
        self._is_finishing = True

    def _merged(self, sources: Sequence[Source]) -> Generator[Segment, None, None]:
        outbox: queue.Queue[_Post] = queue.Queue(64)
        files = deque(source for source in sources if isinstance(source.place, Video))
        queues = [deque([source]) for source in sources if isinstance(source.place, str)]
        queues += [files] * min(CORES, len(files))

        def post(item: _Post) -> None:
            while not self._stop.is_set():
                with suppress(queue.Full):
                    return outbox.put(item, timeout=_POLL_SECONDS)
            return None

        def work(mine: deque[Source]) -> None:
            try:
                for source in iter(lambda: _pop(mine), None):
                    for segment in self._segments_or_error(source, is_alone=len(sources) == 1):
                        post(segment)
                post(None)
            except BaseException as error:
                post(error)

        threads = [threading.Thread(target=work, args=(mine,), daemon=True) for mine in queues]
        for thread in threads:
            thread.start()
        try:
            for _ in threads:
                for item in iter(lambda: self._next_of(outbox), None):
                    if isinstance(item, BaseException):
                        raise item
                    yield item
        finally:
            self._stop.set()
            self._classifier.run.wait_until_idle()  # a thread still inside the back end would crash the exit

    def _next_of(self, outbox: queue.Queue[_Post]) -> _Post:
        """Finishing waits for no file, and for no camera that is silent."""
        while True:
            if self._is_finishing:
                for buffer in self._buffers.copy():
                    buffer.close()
                if not self._buffers and outbox.empty():
                    return None
            with suppress(queue.Empty):
                return outbox.get(timeout=_POLL_SECONDS)

    def follow(self, source: Source, is_alone: bool = True) -> Iterator[Segment]:
        """In the caller's thread. A lost stream is retried for ever; a lone one that never opens is an error."""
        began, outage, dropped, delay = time.time(), None, 0, _RETRY_SECONDS[0]

        def stamped(segment: Segment, dropped: int) -> Segment:
            moment = datetime.fromtimestamp(began + segment.start).astimezone()
            return replace(segment, time=moment.isoformat(timespec="milliseconds"), dropped=dropped)

        while not self._stop.is_set() and not self._is_finishing:
            playback = Playback(source, self._scorer.plan, CORES if is_alone else 1)
            samples = playback.samples()
            try:
                if not (first := next(samples, None)):
                    raise VideoError(source, "it has no frames")
            except VideoError as error:
                if isinstance(source.place, Video) or (is_alone and not outage):
                    raise
                reason = error.reason
            else:
                if not first.is_live:
                    with closing(samples):
                        segments = self._scorer.segments(source.name, chain([first], samples), is_live=False)
                        yield from _recorded(segments, playback)
                    return
                offset = round(time.time() - began, 3)
                if outage:
                    yield stamped(replace(outage, end=offset), dropped)
                capacity = _BUFFERED_WINDOWS * self._scorer.plan.frames
                buffer = LiveBuffer(_delayed(chain([first], samples), offset), capacity, self._stop)
                yield from (stamped(each, dropped + buffer.dropped) for each in self._live_segments(source, buffer))
                outage, dropped, delay, reason = None, dropped + buffer.dropped, _RETRY_SECONDS[0], buffer.reason
            if not outage and not self._is_finishing:
                outage = Segment(source.name, round(time.time() - began, 3), None, None, 0.0, "outage", error=reason)
                yield stamped(outage, dropped)
            self._stop.wait(delay)
            delay = min(2 * delay, _RETRY_SECONDS[1])

    def _segments_or_error(self, source: Source, is_alone: bool) -> Iterator[Segment]:
        try:
            for segment in self.follow(source, is_alone):
                if segment.warning:
                    say(f"Partly read: {source}: {segment.warning}")
                yield segment
        except VideoError as error:
            yield Segment(source.name, 0, None, None, 0.0, "error", error=error.reason)

    def _live_segments(self, source: Source, buffer: LiveBuffer) -> Iterator[Segment]:
        self._buffers.append(buffer)
        try:
            for run in buffer:
                yield from self._scorer.segments(source.name, run, is_live=True)
        finally:
            self._buffers.remove(buffer)


def _recorded(segments: Iterator[Segment], playback: Playback) -> Iterator[Segment]:
    """A file's finished segments, at the times that a player shows. The last says what could not be read."""
    for segment in segments:
        if segment.kind == "segment":
            *pieces, last = on_clock(segment, playback.findings.jumps)
            yield from pieces
            is_final = segment.end == round(playback.time, 3)
            yield replace(last, warning=playback.findings.warning) if is_final else last


def _told_apart(sources: Sequence[Source]) -> list[Source]:
    """Streams that differ only in what their names hide are numbered."""
    seen = Counter[str]()
    distinct = []
    for source in sources:
        seen[source.name] += 1
        is_repeat = seen[source.name] > 1 and isinstance(source.place, str)
        distinct.append(replace(source, name=f"{source.name} ({seen[source.name]})") if is_repeat else source)
    return distinct


def _delayed(samples: Iterable[Sample], seconds: float) -> Iterator[Sample]:
    return (sample._replace(time=sample.time + seconds) for sample in samples)


def _pop(sources: deque[Source]) -> Source | None:
    with suppress(IndexError):
        return sources.popleft()
    return None


def expanded(source: Source) -> list[Source]:
    """A folder stands for the videos in it."""
    place = source.place
    videos = videos_in_tree(place.path) if isinstance(place, Video) and place.path.is_dir() else []
    return [replace(source, name=str(video), place=video) for video in videos if video != place] or [source]
