from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from unite_sdk.cli import options
from unite_sdk.cli.output import print_line, print_run
from unite_sdk.cli.repeats import Verb
from unite_sdk.common.allocator import keep_freed_memory

app = Typer(help="Hand-centric adaptation, for first-person video.", no_args_is_help=True, rich_markup_mode=None)


@app.command(cls=Verb)
def adapt(
    source: Annotated[Path, Option(help="Class folders, a `path,verb,noun` list, or an EPIC annotation file.")],
    target: options.Target,
    out: options.Out = Path("runs/handcentric"),
    hands: Annotated[Path | None, Option(help="Pictures' hand boxes (CSV or COCO), to train a detector on.")] = None,
    boxes: Annotated[Path | None, Option(help="Hand boxes for the videos' own frames, instead of a detector.")] = None,
    frames: options.Frames = None,
    features: Annotated[list[Path] | None, Option(help="Features to use instead of videos. Repeatable.")] = None,
    eval: options.Eval = None,
    submit: Annotated[Path | None, Option(help="An EPIC annotation file to write the run's test.json for.")] = None,
    steps: Annotated[
        str | None, Option(help="Any of extractors,detector,features,align,export. All by default.")
    ] = None,
    preset: Annotated[str, Option(help="auto, cpu, base or paper.")] = "auto",
    config: options.ConfigFile = None,
    assignments: options.Assignments = None,
    device: options.Device = "auto",
    seed: options.Seed = None,
) -> None:
    """Train TSM, the hand detector and TA3N, and export one model."""
    from unite_sdk import HandCentricAdapter
    from unite_sdk.runs.overrides import parse_assignments

    keep_freed_memory()
    adapter = HandCentricAdapter(
        source,
        target,
        out,
        hands=hands,
        boxes=boxes,
        frames=frames,
        features=features or [],
        eval=eval,
        submit=submit,
        preset=preset,
        config=config,
        settings=parse_assignments(assignments or []),
        device=device,
        seed=seed,
    )
    run = adapter.fit(steps)
    if run.is_finished:
        print_run(run)
    else:
        print_line(f"Done: {steps}. Repeat the command with the next steps.")
