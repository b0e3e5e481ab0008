from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from unite_sdk.cli import options
from unite_sdk.cli.output import print_json, print_table

_ROWS = {
    "device": ("Device", ""),
    "precision": ("Precision", ""),
    "median_ms": ("Latency, median (ms)", ",.0f"),
    "p99_ms": ("Latency, p99 (ms)", ",.0f"),
    "runs": ("  videos timed", ""),
    "decode_ms": ("  decoding (ms)", ",.0f"),
    "model_ms": ("  model (ms)", ",.0f"),
    "videos_per_s": ("Videos a second", ".2f"),
    "mean_views": ("Views a video", ".1f"),
    "peak_memory_mb": ("Peak memory (MB)", ",.0f"),
    "gpu_memory_mb": ("GPU memory (MB)", ",.0f"),
    "streams": ("Live streams, never idle", ".1f"),
}


def bench(
    model: options.Model,
    videos: Annotated[list[Path] | None, Argument(help="Videos like yours. By default, a generated 720p clip.")] = None,
    fast: options.Fast = False,
    backend: Annotated[str, Option(help="By default, each one that is present.")] = "auto",
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    seconds: Annotated[float, Option(min=0, help="How long to measure latency, and then throughput.")] = 5,
    json: options.Json = False,
) -> None:
    """Measure this device's speed with each back end."""
    from unite_sdk.runtime.bench import bench as measure

    speeds = [asdict(speed) for speed in measure(model, videos or [], backend, device, precision, fast, seconds)]
    if json:
        print_json({"backends": {speed["backend"]: speed for speed in speeds}})
        return
    rows = [
        (title, *("" if speed[key] is None else format(speed[key], style) for speed in speeds))
        for key, (title, style) in _ROWS.items()
    ]
    print_table(["", *(speed["backend"] for speed in speeds)], [row for row in rows if any(row[1:])])
