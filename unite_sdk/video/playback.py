"""A source's samples, made in a helper process, with what playing a file finds out about it."""

from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import chain, islice
from typing import NamedTuple

from unite_sdk.video.clock import NO_JUMPS, Jumps
from unite_sdk.video.decode import Footage, reading
from unite_sdk.video.identity import Video
from unite_sdk.video.observer import Plan
from unite_sdk.video.streams import Sample, Source, sample_source
from unite_sdk.video.workers import isolated_stream


class Findings(NamedTuple):
    jumps: Jumps = NO_JUMPS
    """Known from the first sample on. The samples' times leave these out."""
    warning: str | None = None
    """What could not be read, known after the last."""


class Playback:
    def __init__(self, source: Source, plan: Plan, threads: int) -> None:
        self._arguments = source, plan, threads
        self.findings = Findings()
        self.time = 0.0
        """That of the latest sample."""

    def samples(self) -> Generator[Sample, None, None]:
        with closing(isolated_stream(_play, *self._arguments)) as items:
            for item in items:
                if isinstance(item, Findings):
                    self.findings = item
                else:
                    self.time = item.time
                    yield item


def _play(source: Source, plan: Plan, threads: int) -> Iterator[Sample | Findings]:
    samples = sample_source(source, plan, threads)
    if not isinstance(source.place, Video):
        yield from samples
        return
    first = list(islice(samples, 1))
    with reading(source):
        footage = Footage(source.place)  # it shares the reader that `samples` has just opened
    yield from chain([Findings(footage.jumps)], first, samples)
    yield Findings(footage.jumps, footage.warning)
