import csv
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from unite_sdk.cli import options
from unite_sdk.cli.output import print_json, print_line
from unite_sdk.errors import UsageError
from unite_sdk.files import replacing


def predict(
    model: options.Model,
    videos: Annotated[list[Path], Argument(help="Video files, folders or list files.")],
    backend: options.Backend = "auto",
    device: options.Device = "auto",
    json: options.Json = False,
    csv_path: Annotated[Path | None, Option("--csv", help="Also write the answers to this file.")] = None,
) -> None:
    """Say which action each video shows."""
    from unite_sdk import Predictor

    if csv_path and (csv_path.suffix.lower() != ".csv" or csv_path.resolve() in map(Path.resolve, videos)):
        raise UsageError(f"`--csv` would overwrite {csv_path}. Name a .csv file that is not an input.")
    predictor, failed = Predictor(model, backend, device), False
    with _spreadsheet(csv_path) if csv_path else nullcontext(lambda *cells: None) as write_row:
        write_row("path", "label", "confidence", "error", *predictor.classes)
        for answer in predictor.stream(videos):
            failed |= answer.error is not None
            if answer.error:
                write_row(answer.path, "", "", answer.error)
            else:
                write_row(answer.path, answer.label, answer.confidence, "", *answer.probabilities.values())
            if json:
                print_json(answer.to_dict())
            else:
                outcome = f"ERROR: {answer.error}" if answer.error else f"{answer.label} ({answer.confidence:.0%})"
                print_line(f"{answer.path}: {outcome}")
    if failed:
        raise Exit(1)


@contextmanager
def _spreadsheet(path: Path) -> Iterator[Any]:
    # The byte-order mark makes Excel read accents right.
    with (
        replacing(path) as scratch,
        scratch.open("w", newline="", encoding="utf-8-sig", errors="replace") as file,
    ):
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        yield lambda *cells: writer.writerow(map(_as_text, cells))


def _as_text(cell: object) -> object:
    """A spreadsheet would run a name that starts like a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
