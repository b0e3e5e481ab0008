import os
import signal
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from unite_sdk.cli import options
from unite_sdk.cli.output import announced, print_result, require_output
from unite_sdk.errors import UsageError
from unite_sdk.runtime.alerts.settings import OutletSettings

if TYPE_CHECKING:
    from unite_sdk.runtime.watching.segment import Segment
    from unite_sdk.runtime.watching.watcher import Watch


def watch(
    model: options.Model,
    sources: Annotated[
        list[str] | None, Argument(help="Files, stream URLs or camera numbers, each perhaps as NAME=SOURCE.")
    ] = None,
    site: Annotated[Path | None, Option(help="A YAML file of cameras, their masks and zones, and rules.")] = None,
    window: options.Window = None,
    fast: options.Fast = False,
    backend: options.Backend = "auto",
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    json: options.Json = False,
    csv: Annotated[Path | None, Option(help="Also write the segments to this file. A live source adds to it.")] = None,
    vtt: Annotated[Path | None, Option(help="Also write one file's actions as WebVTT subtitles.")] = None,
    annotate: Annotated[Path | None, Option(help="Also write a copy of one file with its actions drawn on.")] = None,
    webhook: Annotated[
        str | None, Option(metavar="URL", envvar="UNITE_WEBHOOK", help="POST each event to this URL, as JSON.")
    ] = None,
    mqtt: Annotated[
        str | None, Option(metavar="URL", envvar="UNITE_MQTT", help="Publish each event to mqtt://HOST/TOPIC.")
    ] = None,
    snapshots: Annotated[Path | None, Option(help="Save each event's picture and clip in this folder.")] = None,
    snapshots_mb: Annotated[float, Option(help="Above this, the oldest go.")] = OutletSettings.snapshots_mb,
    metrics_port: Annotated[int | None, Option(min=0, max=65535, help="Serve /metrics and /health.")] = None,
    metrics_host: Annotated[
        str, Option(help="Any address but loopback needs UNITE_API_KEY.")
    ] = OutletSettings.metrics_host,
    ca_file: Annotated[Path | None, Option(help="Trust this certificate, such as a camera's own.")] = None,
) -> None:
    """Say what happens when, in long files or live streams. Ctrl-C stops it."""
    from unite_sdk import Predictor
    from unite_sdk.cli.segment_files import is_segment_log, is_segment_table
    from unite_sdk.cli.watch_progress import showing_progress, summary
    from unite_sdk.common.progress import say
    from unite_sdk.runtime.watching.outputs import is_annotated, is_subtitles, write_annotated, write_subtitles
    from unite_sdk.runtime.watching.sources import find_sources, open_site
    from unite_sdk.video.identity import Video

    if not sources and not site:
        raise UsageError("There is nothing to watch. Name a file, a URL or a camera, or give `--site`.")
    found = [source.place for source in find_sources(sources or [], open_site(site), ca_file)]
    files = [place for place in found if isinstance(place, Video)]
    if (vtt or annotate) and not len(found) == len(files) == 1:
        raise UsageError("`--vtt` and `--annotate` need exactly one video file.")
    is_live = len(files) < len(found)
    inputs = [video.path for video in files]
    require_output("--csv", csv, ".csv", inputs, is_segment_log if is_live else is_segment_table)
    require_output("--vtt", vtt, ".vtt", inputs, is_subtitles)
    require_output("--annotate", annotate, ".mp4", inputs, is_annotated)
    predictor = announced(Predictor(model, backend, device, precision=precision, fast=fast))

    watching = predictor.watch(
        sources or [],
        window,
        site=site,
        webhook=webhook,
        mqtt=mqtt,
        snapshots=snapshots,
        snapshots_mb=snapshots_mb,
        metrics_port=metrics_port,
        metrics_host=metrics_host,
        api_key=os.environ.get("UNITE_API_KEY"),
        ca_file=ca_file,
    )
    with closing(watching):
        if is_live:
            _follow(watching, json, csv)
        else:
            has_outputs = bool(csv or vtt or annotate or webhook or mqtt or snapshots)
            with showing_progress(watching.statuses):
                segments = _read_through(watching, json, csv, has_outputs)
    say(summary(watching.statuses))
    if any(status.has_failed for status in watching.statuses):
        raise Exit(1)
    if vtt:
        write_subtitles(vtt.resolve(), segments)
    if annotate:
        write_annotated(annotate.resolve(), files[0], segments)


def _follow(watching: "Watch", json: bool, csv: Path | None) -> None:
    """Until a signal or the loss of stdout, which are a live source's only ends."""
    from unite_sdk.cli.segment_files import SegmentLog

    log = SegmentLog(csv) if csv else None
    with _on_stop_signals(watching.finish):
        for segment in watching:
            if log:
                log.record(segment)
            if not _show(segment, json):
                watching.finish()


def _read_through(watching: "Watch", json: bool, csv: Path | None, has_outputs: bool) -> list["Segment"]:
    from unite_sdk.cli.segment_files import SegmentTable

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no scratch file is left
    segments = []
    with closing(SegmentTable(csv)) if csv else nullcontext() as table:
        for segment in watching:
            segments.append(segment)
            if table:
                table.record(segment)
            if not _show(segment, json) and not has_outputs:
                raise Exit(1)
        if table:
            table.save()
    return segments


@contextmanager
def _on_stop_signals(finish: Callable[[], None]) -> Iterator[None]:
    """Supervisors and terminals repeat their signals, so only a second Ctrl-C cuts the finish short."""

    def handle(number: int, _: object) -> None:
        finish()
        if number == signal.SIGINT:
            signal.signal(number, signal.default_int_handler)

    numbers = [number for number in signal.Signals if number.name in {"SIGINT", "SIGTERM", "SIGHUP"}]
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]  # as `nohup` asks
    earlier = {number: signal.signal(number, handle) for number in heeded}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _show(segment: "Segment", json: bool) -> bool:
    return print_result(dumps(segment.to_dict()) if json else _line(segment))


def _line(segment: "Segment") -> str:
    from unite_sdk.runtime.watching.outputs import clock

    if segment.kind == "error":
        return f"{segment.source}: ERROR: {segment.error}"
    what = f"{segment.label} ({segment.confidence:.0%})" if segment.label else "no event"
    if segment.label and segment.box:
        what += f" in the box {segment.box}"
    if segment.kind == "outage":
        what = f"{'OUTAGE' if segment.end is None else 'back after an outage'}: {segment.error}"
    end = "..." if segment.end is None else clock(segment.end)
    dropped = f"  [{segment.dropped} frames dropped so far]" if segment.dropped else ""
    return f"{segment.time or clock(segment.start)}  {end:12}  {segment.source}  {what}{dropped}"
