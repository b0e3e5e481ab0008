"""What one figure for accuracy hides, in a sentence each."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from unite_sdk.methods.unite.report.scores import Scores

_MOST_NAMED = 3
_VIDEOS_PER_CLASS = 5  # with fewer, a class may be absent by chance
_LOPSIDED = 90


def cautions(facts: Mapping[str, Any], scores: Scores | None, background: str | None) -> Iterator[str]:
    """`facts` are those of `report.json`."""
    if facts["export_error"]:
        yield facts["export_error"]
    if scores:
        yield from _about_classes(scores)
    elif facts["videos"]["target"] >= _VIDEOS_PER_CLASS * len(facts["classes"]):
        yield from _about_shares(facts["class_shares"]["after"], background)
    if failing := [f'"{name}" ({row["warning"]})' for name, row in facts["cameras"].items() if row["warning"]]:
        yield f"Check these cameras: {_listed(failing)}."
    if facts["unreadable"]:
        yield f"Unreadable, and so left out: {_listed(facts['unreadable'])}."
    yield facts["false_alarms_verdict"]


def _about_classes(scores: Scores) -> Iterator[str]:
    worst = scores.classes[0]
    if worst.taken_for:
        mistake = f'most often taken for "{next(iter(worst.taken_for))}"'
        yield f'The worst class is "{worst.name}": {worst.right} of {worst.videos} right, and {mistake}.'
    if missed := [f'"{each.name}"' for each in scores.classes[1:] if not each.right]:
        yield f"It is also never right about {_listed(missed)}."
    if untested := [f'"{name}"' for name in scores.untested]:
        yield f"No test video shows {_listed(untested)}, so accuracy there is unknown."


def _about_shares(shares: Mapping[str, float], background: str | None) -> Iterator[str]:
    commonest = max(shares, key=shares.__getitem__)
    if shares[commonest] >= _LOPSIDED and commonest != background:
        yield f'It calls {shares[commonest]:.0f}% of the target "{commonest}". Check that this is plausible.'
    if unused := [f'"{name}"' for name, share in shares.items() if not share]:
        yield f"On the target it never answers {_listed(unused)}."


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    rest = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + rest
