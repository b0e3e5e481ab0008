"""Whether a run worked, and what to do next."""

from dataclasses import dataclass

from unite_sdk.methods.finish import verdict
from unite_sdk.methods.unite.report.scores import Scores, Seen, Yardstick

_OPPOSED = 5  # points by which the mean over classes must go against top-1 to put it in doubt
_CANDIDATES = {"quick": "quick", "finetuned": "finetune"}
_UNVERIFIED = "Accuracy on the target is unverified."
_GROUPS = {
    Seen.NEVER: "that this run never saw",
    Seen.UNLABELLED: "that it trained on without their labels",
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
    if commonest.relation != "better" and not _finds_rare_classes(scores):
        headline = f"The model is not measurably better than {commonest.title}."
        return "useless", headline, f"Do not ship it. Check the source's classes, then {improve}."
    others = {name: other for name, other in scores.yardsticks.items() if other is not commonest}
    winners = [name for name, other in others.items() if _relation(scores, other) == "worse"]
    if best := max(winners, key=lambda name: others[name].top1, default=None):
        headline = "Adapting made the model worse." if best == scores.baseline else None
        headline = headline or f"The model is worse than {others[best].title}."
        if best in _CANDIDATES:
            command = f"`unite export {run} --candidate {_CANDIDATES[best]}`"
            return "worse", headline, f"Do not ship it. Export {others[best].title} in its place: {command}."
        keep = "Keep the earlier model in service." if best == "start" else "Do not ship it."
        return "worse", headline, f"{keep} To improve this one, {improve}."
    if _relation(scores, baseline) == "better":
        return "helped", "Adapting helped.", f"Ship it if {scores.top1:.0f}% right is enough for the job."
    if baseline.relation:
        advice = "Ship it only if the classes that matter to you are among those that gained. The report lists them."
        return "mixed", "Adapting helped some classes and hurt others.", advice
    ship = f"Ship it if {scores.top1:.0f}% right is enough for the job."
    if scores.baseline == "start":
        ship = "These videos give no reason to replace the earlier model."
    advice = f"{ship} A small gain or loss would take more test videos to show: {measure}."
    return "no_difference", "Adapting made no measurable difference.", advice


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
    if len(scores.groups) == 1:
        sentences.append(f"They are all videos {_GROUPS[Seen(*scores.groups)]}.")
    else:
        parts = [
            f"{group.top1:.1f}% of the {group.videos} {_GROUPS[Seen(name)]}{'' if group.judged else ' (left out)'}"
            for name, group in scores.groups.items()
        ]
        sentences.append(f"It gets {', and '.join(parts)}.")
    for name, other in scores.yardsticks.items():
        if name in (scores.baseline, "commonest") or other.relation == "worse":
            sentences.append(f"{other.title[0].upper()}{other.title[1:]} gets {other.top1:.1f}%.")
    return " ".join(sentences)
