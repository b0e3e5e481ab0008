"""Whether a run worked, and what to do next."""

from dataclasses import dataclass

from unite_sdk.methods.finish import margin_of_error, verdict
from unite_sdk.methods.unite.report.scores import CANDIDATES, Scores, Seen, Yardstick

_OPPOSED = 5  # points by which the mean over classes must go against top-1 to put it in doubt
_UNVERIFIED = "Accuracy on the target is unverified."
_GROUPS = {
    Seen.NEVER: "that this run never saw",
    Seen.UNLABELLED: "that it adapted to without their labels",
    Seen.LABELLED: "that it trained on with their labels",
}


@dataclass(frozen=True)
class Conclusion:
    outcome: str
    """`helped`, `no_difference`, `mixed`, `worse`, `useless` or `unverified`."""
    headline: str
    advice: str
    evidence: str

    def __str__(self) -> str:
        return f"{self.headline} {self.advice} {self.evidence}"


def conclude(scores: Scores | None, run: str) -> Conclusion:
    """`run` is the run's folder, as it goes into a command."""
    measure = f"`unite label {run} --random`"
    if not scores:
        advice = f"Before you ship it, label a few dozen clips with {measure}, which then gives its accuracy."
        return Conclusion("unverified", _UNVERIFIED, advice, "No labelled videos were given with `--eval`.")
    return Conclusion(*_finding(scores, run, measure), _evidence(scores))


def _finding(scores: Scores, run: str, measure: str) -> tuple[str, str, str]:
    """The outcome, the headline and the advice."""
    improve = f"label its hardest clips with `unite label {run}`, and train on them with `--labels`"
    baseline, commonest = scores.yardsticks[scores.baseline], scores.yardsticks["commonest"]
    if list(scores.groups) == [Seen.LABELLED]:
        return "unverified", _UNVERIFIED, f"It was trained on every test video. Label others with {measure}."
    if len(scores.classes) < 2:
        return "unverified", _UNVERIFIED, f"The test videos are all of one class. Label others with {measure}."
    is_useless = commonest.relation != "better" and not _finds_rare_classes(scores)
    floor = commonest.top1 if is_useless else 0  # one useless model is no replacement for another
    others = {name: other for name, other in scores.yardsticks.items() if other is not commonest and other.top1 > floor}
    winners = [name for name, other in others.items() if _relation(scores, other) == "worse"]
    if best := max(winners, key=lambda name: others[name].top1, default=None):
        title = others[best].title
        headline = "Adapting made the model worse." if best == scores.baseline else f"The model is worse than {title}."
        if best in CANDIDATES:
            command = f"`unite export {run} --candidate {CANDIDATES[best]}`"
            return "worse", headline, f"Do not ship it. Export {title} in its place: {command}."
        keep = "Keep the earlier model in service." if best == "start" else "Do not ship it."
        return "worse", headline, f"{keep} To improve this one, {improve}."
    if is_useless:
        headline = f"The model is not measurably better than {commonest.title}."
        advice = f"Do not ship it. Check that the source shows the same actions as the target. Then {improve}."
        return "useless", headline, advice
    margin = margin_of_error(scores.top1, scores.videos)
    likely = f"{max(scores.top1 - margin, 0):.0f}% to {min(scores.top1 + margin, 100):.0f}%"
    ship = f"Ship it if {likely} right is enough for the job, and the cautions do not rule it out."
    if _relation(scores, baseline) == "better":
        return "helped", "Adapting helped.", ship
    if baseline.relation:
        advice = "Ship it only if the classes that matter to you gained. The report lists them."
        return "mixed", "Adapting helped some classes and hurt others.", advice
    if scores.baseline == "start":
        ship = "These videos give no reason to replace the earlier model."
    return "no_difference", "Adapting made no measurable difference.", f"{ship} To test it on more videos: {measure}."


def _finds_rare_classes(scores: Scores) -> bool:
    """Where one class is most of the set, top-1 cannot show skill. This asks for halfway from chance to perfect."""
    return scores.mean_class >= (scores.yardsticks["commonest"].mean_class + 100) / 2


def _relation(scores: Scores, other: Yardstick) -> str | None:
    """None also where top-1 was won by giving up the rare classes."""
    gain = scores.mean_class - other.mean_class
    is_opposed = gain < -_OPPOSED if other.relation == "better" else gain > _OPPOSED
    return None if is_opposed else other.relation


def _evidence(scores: Scores) -> str:
    sentences = [verdict({"adapted": scores.top1}, scores.videos)]
    groups = {_GROUPS[Seen(name)]: group for name, group in scores.groups.items()}
    judged = [title for title, group in groups.items() if group.judged]
    parts = {title: f"{group.top1:.1f}% of the {group.videos} {title}" for title, group in groups.items()}
    if len(judged) == 1:
        sentences.append(f"They are videos {judged[0]}.")
    else:
        sentences.append(f"That is {', and '.join(parts[title] for title in judged)}.")
    if apart := [part for title, part in parts.items() if title not in judged]:
        sentences.append(f"Counted apart, it gets {', and '.join(apart)}.")
    for name, other in scores.yardsticks.items():
        if name in (scores.baseline, "commonest") or other.relation == "worse":
            doubt = "" if other.relation or other.top1 == scores.top1 else ", a gap that could be chance"
            sentences.append(f"{other.title[0].upper()}{other.title[1:]} gets {other.top1:.1f}%{doubt}.")
    return " ".join(sentences)
