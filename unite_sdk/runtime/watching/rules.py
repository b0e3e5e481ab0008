"""Decide which of a source's actions are events."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Annotated

from pydantic import ConfigDict, Field

from unite_sdk.runs.settings import Settings, Share
from unite_sdk.runtime.watching.segment import Segment

Seconds = Annotated[float, Field(ge=0)]


class Rule(Settings):
    model_config = ConfigDict(defer_build=True)  # most commands import this and read no rule

    classes: list[str] | None = Field(None, min_length=1)
    cameras: list[str] | None = Field(None, min_length=1)
    threshold: Share | None = None
    """In place of the model's own."""
    min_seconds: Seconds = 0
    cooldown_seconds: Seconds = 0


class RuleFilter:
    """An action counts once it has lasted long enough, and its class's cool-down is over.

    Its `start` is held back until then. If it ends sooner, its `segment` has no label.
    """

    def __init__(self, rules: Mapping[str, Rule]) -> None:
        """`rules` are by class. Other classes never count."""
        self._rules = rules
        self._quiet_until: dict[str | None, float] = {}
        self._held: dict[int, Segment] = {}
        self._under_way: set[int] = set()

    def apply(self, segment: Segment) -> Iterator[Segment]:
        if segment.label is None:
            yield segment
        elif segment.end is None:
            if segment.label in self._rules:
                self._held[segment.region] = segment
                yield from self.release(segment.start, only=segment.region)
        elif segment.region in self._under_way:
            self._under_way.remove(segment.region)
            yield segment
        else:
            start = self._held.pop(segment.region, None)
            if segment.label not in self._rules or not self._admit(segment, segment.end):
                yield replace(segment, label=None, confidence=0.0, reported=None)
            else:
                yield from [start, segment] if start else [segment]

    def release(self, until: float, only: int | None = None) -> Iterator[Segment]:
        """The starts that count, given that the actions which have not ended went on `until` then."""
        for region, start in list(self._held.items()):
            if only in (None, region) and self._admit(start, until):
                self._under_way.add(region)
                yield self._held.pop(region)

    def _admit(self, action: Segment, until: float) -> bool:
        rule = self._rules[str(action.label)]
        due = max(action.start + rule.min_seconds, self._quiet_until.get(action.label, -math.inf))
        if due > until:
            return False
        if rule.cooldown_seconds:
            self._quiet_until[action.label] = due + rule.cooldown_seconds
        return True
