from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from unite_sdk.cli import options
from unite_sdk.cli.output import announced, print_json, print_line, print_table
from unite_sdk.errors import UsageError

if TYPE_CHECKING:
    from unite_sdk.runtime.comparison import Comparison
    from unite_sdk.runtime.metrics import ActionEvaluation, Evaluation
    from unite_sdk.runtime.watching.events import EventEvaluation


def evaluate(
    model: options.Model,
    labelled: Annotated[Path | None, Argument(help="A folder of class folders, or a list file.")] = None,
    events: Annotated[bool, Option("--events", help="Watch whole recordings, and score their listed events.")] = False,
    against: Annotated[Path | None, Option(help="Another model, to compare with on the same clips.")] = None,
    negatives: options.Negatives = None,
    window: options.Window = None,
    fast: options.Fast = False,
    backend: options.Backend = "auto",
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    boxes: options.Boxes = None,
    frames: options.Frames = None,
    json: options.Json = False,
) -> None:
    """Measure accuracy and false alarms, or compare two models."""
    from unite_sdk import Predictor
    from unite_sdk.datasets.discovery import find_videos

    if not labelled and (events or not negatives):
        raise UsageError("Name the labelled videos after the model. For false alarms alone, give only `--negatives`.")
    if against and (events or not labelled):
        raise UsageError("`--against` compares two models on labelled clips. Name those, and leave out `--events`.")
    if negatives:
        find_videos(negatives)  # a wrong path fails before the long work

    def opened(place: Path) -> Predictor:
        return announced(Predictor(place, backend, device, precision=precision, fast=fast, boxes=boxes, frames=frames))

    predictor = opened(model)
    facts: dict[str, Any] = {}
    unreadable = 0
    if labelled and against:
        comparison = predictor.compare(labelled, opened(against))
        facts |= asdict(comparison) | {"verdict": comparison.verdict}
        unreadable += comparison.unreadable
        if not json:
            _show_comparison(comparison)
    elif labelled:
        result = predictor.evaluate_events(labelled, window) if events else predictor.evaluate(labelled)
        facts |= asdict(result)
        unreadable += result.unreadable
        if not json:
            _show(result)
    if negatives:
        alarms = predictor.false_alarms(negatives, window)
        facts["false_alarms"] = asdict(alarms)
        unreadable += alarms.unreadable
        if not json:
            print_line(str(alarms))
    if json:
        print_json(facts)
    if unreadable:
        raise Exit(1)


def _show(result: "Evaluation | ActionEvaluation | EventEvaluation") -> None:
    from unite_sdk.runtime.metrics import ActionEvaluation, Evaluation

    unreadable = f"; {result.unreadable} more could not be read" if result.unreadable else ""
    if isinstance(result, Evaluation):
        print_line(f"{_show_classes(result)}{unreadable}.")
    elif isinstance(result, ActionEvaluation):
        print_line(f"{_show_actions(result)}{unreadable}.")
    else:
        print_line(f"{_show_events(result)}{unreadable}.")


def _show_comparison(result: "Comparison") -> None:
    pair = result.model, result.against
    rows = [(name, count, *(f"{each.per_class[name]:.1f}%" for each in pair)) for name, count in result.counts.items()]
    rows.append(("(top-1)", result.videos, *(f"{each.top1:.1f}%" for each in pair)))
    print_table(["Class", "Videos", "Model", "Other"], rows)
    for change in result.changed:
        print_line(f"{change.path} is {change.label}: the model says {change.model}, and the other {change.against}")
    for title, each in zip(("The model", "The other"), pair, strict=True):
        print_line(f"{title} has {each.megabytes:.1f} MB, and ran {each.videos_per_second:.1f} videos a second.")
    print_line(f"{result.verdict}.")


def _show_classes(result: "Evaluation") -> str:
    rows = [(name, sum(result.confusion[name].values()), f"{recall:.1f}%") for name, recall in result.per_class.items()]
    print_table(["Class", "Videos", "Recall"], rows)
    top5 = "" if result.top5 is None else f", top-5 {result.top5:.1f}%"
    return f"Top-1 {result.top1:.1f}%{top5}, mean recall {result.mean_class:.1f}% on {result.videos} videos"


def _show_actions(result: "ActionEvaluation") -> str:
    rows = [(name, *(f"{top:.1f}%" for top in getattr(result, name).values())) for name in ("verb", "noun", "action")]
    print_table(["", "Top-1", "Top-5"], rows)
    return f"Scored {result.videos} videos"


def _show_events(result: "EventEvaluation") -> str:
    rows = [
        (
            name,
            score.events,
            "" if score.recall is None else f"{score.recall:.1f}%",
            "" if score.delay is None else f"{score.delay:.1f} s",
            f"{score.false_alarms_per_hour:.1f}",
        )
        for name, score in [*result.per_class.items(), ("(all)", result.overall)]
    ]
    print_table(["Class", "Events", "Recall", "Delay", "False alarms an hour"], rows)
    return f"{result.idle_labelled:.1f}% of idle time got an action, in {result.hours:.2f} h of recordings"
