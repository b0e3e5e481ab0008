from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from unite_sdk.cli import options
from unite_sdk.cli.output import announced, print_json, print_line, print_table

if TYPE_CHECKING:
    from unite_sdk.runtime.watching.calibration import Tradeoff


def calibrate(
    model: options.Model,
    negatives: Annotated[Path, Option(help="The site's own footage, in which none of the actions happens.")],
    events: Annotated[Path | None, Option(help="A list of true events, or class folders, to measure recall.")] = None,
    max_false_alarms: Annotated[float, Option(help="An hour, for each camera.")] = 1,
    window: options.Window = None,
    fast: options.Fast = False,
    backend: options.Backend = "auto",
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    json: options.Json = False,
) -> None:
    """Set the model's thresholds for a rate of false alarms."""
    from unite_sdk import Predictor

    predictor = announced(Predictor(model, backend, device, precision=precision, fast=fast))
    result = predictor.calibrate(negatives, events, max_false_alarms, window)
    if json:
        print_json(asdict(result))
    else:
        _show(result)
    if result.unreadable:
        raise Exit(1)


def _show(result: "Tradeoff") -> None:
    """Settings with the same outcome share a row."""
    rows: dict[tuple[str, ...], list[str]] = {}
    for setting in result.settings:
        recall = "unknown" if setting.recall is None else f"{setting.recall:.1f}%"
        outcome = f"{setting.false_alarms.per_hour:,.1f}", f"{setting.false_alarms.labelled:.1f}%", recall
        rows.setdefault(outcome, []).extend(name for name in ("original", "stored") if getattr(result, name) is setting)
    header = ["False alarms an hour", "Time labelled", "Recall", ""]
    print_table(header, [(*outcome, ", ".join(names)) for outcome, names in rows.items()])
    thresholds = ", ".join(f"{name} {threshold:.4g}" for name, threshold in result.stored.thresholds.items())
    print_line(f"Stored the thresholds {thresholds}.")
    if result.stored.recall is None:
        print_line("To see how many real actions they keep, add `--events`.")
