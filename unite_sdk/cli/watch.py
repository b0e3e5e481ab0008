import signal
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from unite_sdk.cli import options
from unite_sdk.cli.output import announced, print_json, print_line, require_output
from unite_sdk.cli.spreadsheet import spreadsheet
from unite_sdk.errors import UsageError

if TYPE_CHECKING:
    from unite_sdk.runtime.watching.timeline import Segment


def watch(
    model: options.Model,
    sources: Annotated[list[str], Argument(help="Files, stream URLs or camera numbers, each perhaps as NAME=SOURCE.")],
    window: options.Window = None,
    fast: options.Fast = False,
    backend: options.Backend = "auto",
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    json: options.Json = False,
    csv: Annotated[Path | None, Option(help="Also write the segments to this file.")] = None,
    vtt: Annotated[Path | None, Option(help="Also write one file's actions as WebVTT subtitles.")] = None,
    annotate: Annotated[Path | None, Option(help="Also write a copy of one file with its actions drawn on.")] = None,
) -> None:
    """Say what happens when, in long files or live streams. Ctrl-C stops it."""
    from unite_sdk import Predictor
    from unite_sdk.runtime.watching.outputs import write_annotated, write_subtitles
    from unite_sdk.video.identity import Video
    from unite_sdk.video.streams import Source

    found = [each.place for source in sources for each in Source.of(source).expanded()]
    files = [place for place in found if isinstance(place, Video)]
    if (vtt or annotate) and not len(found) == len(files) == 1:
        raise UsageError("`--vtt` and `--annotate` need exactly one video file.")
    for flag, path, suffix in (("--csv", csv, ".csv"), ("--vtt", vtt, ".vtt"), ("--annotate", annotate, ".mp4")):
        require_output(flag, path, suffix, [video.path for video in files])
    predictor = announced(Predictor(model, backend, device, precision=precision, fast=fast))
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    kept, failed, ways_to_end = [], False, [KeyboardInterrupt] if len(files) < len(found) else []
    with (
        spreadsheet(csv) as write_row,
        suppress(*ways_to_end),  # a live source has no other end, so its rows are kept
        closing(predictor.watch(sources, window)) as segments,  # type: ignore[type-var]
    ):
        write_row("source", "start", "end", "label", "confidence", "time", "error")
        for segment in segments:
            failed |= segment.kind == "error"
            kept += [segment] if vtt or annotate else []
            if segment.kind != "start":
                cells = segment.start, segment.end, segment.label, segment.confidence, segment.time, segment.error
                write_row(segment.source, *cells)
            if json:
                print_json(segment.to_dict())
            else:
                print_line(_line(segment))
    if failed:
        raise Exit(1)
    if vtt:
        write_subtitles(vtt, kept)
    if annotate:
        write_annotated(annotate, files[0], kept)


def _line(segment: "Segment") -> str:
    from unite_sdk.runtime.watching.outputs import clock

    if segment.kind == "error":
        return f"{segment.source}: ERROR: {segment.error}"
    what = f"{segment.label} ({segment.confidence:.0%})" if segment.label else "uncertain"
    if segment.kind == "outage":
        what = f"{'OUTAGE' if segment.end is None else 'back after an outage'}: {segment.error}"
    end = "..." if segment.end is None else clock(segment.end)
    dropped = f"  [{segment.dropped} frames dropped so far]" if segment.dropped else ""
    return f"{segment.time or clock(segment.start)}  {end:12}  {segment.source}  {what}{dropped}"
