from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from unite_sdk.cli import options
from unite_sdk.cli.output import announced, print_json, print_line, print_table

if TYPE_CHECKING:
    from unite_sdk.runtime.metrics import ActionEvaluation, Evaluation
    from unite_sdk.runtime.watching.events import EventEvaluation


def evaluate(
    model: options.Model,
    labelled: Annotated[Path, Argument(help="A folder of class folders, or a list file.")],
    events: Annotated[bool, Option("--events", help="Watch whole recordings, and score their listed events.")] = False,
    window: options.Window = None,
    fast: options.Fast = False,
    backend: options.Backend = "auto",
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    boxes: options.Boxes = None,
    frames: options.Frames = None,
    json: options.Json = False,
) -> None:
    """Measure accuracy on labelled clips or recordings."""
    from unite_sdk import Predictor
    from unite_sdk.runtime.metrics import ActionEvaluation, Evaluation

    predictor = announced(Predictor(model, backend, device, precision=precision, fast=fast, boxes=boxes, frames=frames))
    result = predictor.evaluate_events(labelled, window) if events else predictor.evaluate(labelled)
    unreadable = f"; {result.unreadable} more could not be read" if result.unreadable else ""
    if json:
        print_json(asdict(result))
    elif isinstance(result, Evaluation):
        print_line(f"{_show_classes(result)}{unreadable}.")
    elif isinstance(result, ActionEvaluation):
        print_line(f"{_show_actions(result)}{unreadable}.")
    else:
        print_line(f"{_show_events(result)}{unreadable}.")
    if result.unreadable:
        raise Exit(1)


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
