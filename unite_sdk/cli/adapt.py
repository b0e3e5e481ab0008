from pathlib import Path
from typing import Annotated

from typer import Option

from unite_sdk.cli import options, repeats
from unite_sdk.cli.output import print_run
from unite_sdk.common.allocator import keep_freed_memory


def adapt(
    sources: repeats.OptionalSources = None,
    target: Annotated[Path | None, Option(help="Unlabelled videos: any folder tree, or a list file.")] = None,
    out: options.Out = Path("runs/adapt"),
    preset: options.Preset = "auto",
    quick: Annotated[bool, Option("--quick", help="Only fit a head on the frozen network, and export that.")] = False,
    labels: Annotated[Path | None, Option(help="Labelled target clips to train on, as from `unite label`.")] = None,
    start_from: Annotated[
        Path | None, Option("--from", help="An earlier model or run. With it, the source is optional.")
    ] = None,
    negatives: options.Negatives = None,
    eval: options.Eval = None,
    classes: options.Classes = None,
    stages: Annotated[str | None, Option(help="Any of distill,finetune,selftrain. All by default.")] = None,
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
    student_weights: Annotated[str | None, Option(help="A UMT checkpoint's path or URL.")] = None,
    device: options.Device = "auto",
    gpus: Annotated[int, Option(min=1, help="How many of this machine's GPUs to train on.")] = 1,
    seed: options.Seed = None,
    background: Annotated[str | None, Option(help='The source class that means "nothing is happening".')] = None,
) -> None:
    """Train on the source, adapt to the target, and export."""
    from unite_sdk import Adapter
    from unite_sdk.runs.overrides import parse_assignments

    keep_freed_memory()
    adapter = Adapter(
        sources or None,
        target,
        out,
        preset=preset,
        quick=quick,
        labels=labels,
        start_from=start_from,
        negatives=negatives,
        eval=eval,
        classes=classes,
        stages=stages,
        config=config,
        settings=parse_assignments(assignments or []),
        student_weights=student_weights,
        device=device,
        gpus=gpus,
        seed=seed,
        background=background,
    )
    if (run := adapter.fit()).is_finished:  # under torchrun, only for the process that exports
        print_run(run)
