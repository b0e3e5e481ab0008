"""The `unite` command: a module per verb, each a thin layer over the Python API.

Verbs import what they need when they run, so that `--help` is instant.
"""

import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from unite_sdk import __version__
from unite_sdk.cli import (
    adapt,
    bench,
    cache,
    calibrate,
    demo,
    doctor,
    evaluate,
    export,
    handcentric,
    inspect,
    label,
    predict,
    serve,
    watch,
)
from unite_sdk.cli.repeats import Verb
from unite_sdk.common.urls import redact
from unite_sdk.errors import UniteError, UsageError, explained_failures


class _Verbs(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if isinstance(message := getattr(error, "message", None), str):  # Typer quotes a misplaced argument
                error.message = redact(message)  # type: ignore[attr-defined]
            raise


app = typer.Typer(
    cls=_Verbs,
    help="Adapt a video action recogniser to a new camera without new labels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for verb in (
    demo.demo,
    inspect.inspect,
    adapt.adapt,
    label.label,
    export.export,
    predict.predict,
    evaluate.evaluate,
    calibrate.calibrate,
    watch.watch,
    serve.serve,
    bench.bench,
    doctor.doctor,
    cache.cache,
):
    app.command(cls=Verb)(verb)
app.add_typer(handcentric.app, name="handcentric")

_TRAINING_PACKAGES = {"torch", "onnx"}


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with explained_failures():
            app()
    except ModuleNotFoundError as error:
        if error.name not in _TRAINING_PACKAGES:
            raise
        _fail(UniteError(f"This needs {error.name}, which only the full unite-sdk installs, on Python 3.11 or later."))
    except UniteError as error:
        _fail(error)


def _fail(error: UniteError) -> None:
    from unite_sdk.common.progress import say

    say(f"Error: {error}")
    sys.exit(2 if isinstance(error, UsageError) else 1)
