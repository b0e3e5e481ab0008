"""What happens to a source's segments once they are known: rules, ids, snapshots and alerts."""

import hashlib
import uuid
from collections.abc import Callable, Mapping
from dataclasses import replace

from unite_sdk.runtime.alerts.recorder import Recorder
from unite_sdk.runtime.manifest import WEIGHTS, Manifest
from unite_sdk.runtime.watching.rules import Rule, RuleFilter
from unite_sdk.runtime.watching.segment import Segment
from unite_sdk.runtime.watching.status import Status
from unite_sdk.video.reels import Reel


def model_name(manifest: Manifest) -> str:
    """A slim model has only its graph."""
    return (manifest.files.get(WEIGHTS) or next(iter(manifest.files.values()), ""))[:12]


class Reporter:
    """It works in its source's own thread, so an alert waits for no other source and for no reader of the output."""

    def __init__(
        self,
        status: Status,
        model: str,
        rules: Mapping[str, Rule] | None,
        recorder: Recorder | None,
        alert: Callable[[Segment], None],
        post: Callable[[Segment], None],
    ) -> None:
        self.status = status
        self._model = model
        self._filter = None if rules is None else RuleFilter(rules)
        self._recorder = recorder
        self._alert = alert
        self._post = post
        self._run = uuid.uuid4().hex
        self._starts: dict[int, Segment] = {}

    def report(self, segment: Segment) -> None:
        for each in self._filter.apply(segment) if self._filter else [segment]:
            if segment.label and not each.label:
                self.status.suppressed += 1
            self._publish(each)

    def release(self, until: float) -> None:
        """The actions that have not ended are known to have gone on `until` then."""
        if self._filter:
            for start in self._filter.release(until):
                self._publish(start)

    def keep(self, reel: Reel, origin: float) -> None:
        if self._recorder:
            self._recorder.keep(reel, origin)

    def disconnect(self) -> None:
        if self._recorder:
            self._recorder.flush()

    def _publish(self, segment: Segment) -> None:
        start = self._starts.pop(segment.region, None) if segment.label else None
        if start:
            segment = replace(segment, id=start.id, model=self._model, picture=start.picture, clip=start.clip)
        else:
            segment = replace(segment, id=self._id_of(segment), model=self._model)
        if segment.label and not start:
            self.status.events[segment.label] += 1
        if segment.label and self._recorder:
            segment = self._recorder.record(segment)
        if segment.kind == "start":
            self._starts[segment.region] = segment
        if segment.label or segment.error:
            self._alert(segment)
        self._post(segment)

    def _id_of(self, segment: Segment) -> str:
        """A recording's ids are the same each time that it is watched."""
        run = self._run if segment.time else None
        facts = (
            run,
            self._model,
            segment.source,
            segment.kind,
            segment.start,
            segment.label,
            segment.region,
            segment.box,
        )
        return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]
