"""Measure `adapt --quick`'s model on long, mostly idle recordings: python benchmarks/footage.py DATA [CASE...]

DATA is one of `accuracy.py`'s tasks. The idle time is simulated.
The cases in `wide.py` measure wide pictures, in synthetic scenes. Those in `nothing.py` measure false alarms.
"""

import csv
import subprocess
import sys
import threading
import time
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import av
import nothing
import numpy as np

import accuracy
import unite_sdk
import wide
from cases import run_cases
from memory import peak_mb
from recordings import Idle, frames_of, write_looped, write_recording
from streaming import Camera
from unite_sdk import Adapter, Predictor
from unite_sdk.data.cache import CachedVideo, FrameCache
from unite_sdk.methods.unite.footage import cut_recordings
from unite_sdk.methods.unite.presets import cpu
from unite_sdk.video.encode import write_video
from unite_sdk.video.identity import Video

_FILES = 4
_STREAMS, _STREAM_SECONDS = 8, 45


def joined(rows: accuracy.Clips, folder: Path) -> Path:
    """Two cameras' recordings of the clips in shuffled order, and the list of their events."""
    if not (listed := folder.with_suffix(".csv")).exists():
        order, events = np.random.default_rng(0).permutation(len(rows)), []
        for number, part in enumerate(np.array_split(order, _FILES)):
            path = folder.absolute() / f"camera-{number % 2}/{number}.mp4"
            events += write_recording(path, [rows[index] for index in part], seed=number)
        with listed.open("w", newline="") as file:
            csv.writer(file).writerows([("path", "start", "end", "label"), *events])
    return listed


def adapt(data: Path, out: Path) -> dict[str, Any]:
    joined(accuracy.clips_of(data / "target_labels.csv"), out / "target")
    run = Adapter(data / "source", out / "target", out / "run", quick=True).fit()
    models = {"top1": wide.opened(run), "trimmed_top1": wide.model(data, out)}
    return {name: model.evaluate(data / "test").top1 for name, model in models.items()} | run.report["footage"]


def events(data: Path, out: Path) -> dict[str, Any]:
    predictor = wide.opened(out.parent / "adapt/run")
    listed = joined(accuracy.clips_of(data / "test"), out / "test")
    started = time.monotonic()
    result = asdict(predictor.evaluate_events(listed))
    result |= {"seconds": time.monotonic() - started, "trimmed_top1": predictor.evaluate(data / "test").top1}
    return {key: value for key, value in result.items() if key != "per_class"}


def scan(data: Path, out: Path) -> dict[str, Any]:
    """Decoding is timed on six minutes and multiplied by ten: the hour repeats the same packets."""
    action = frames_of(accuracy.clips_of(data / "test")[0][0]).repeat(5, axis=1).repeat(6, axis=2)[:, :1080]
    idle = Idle(action.shape[1:], np.random.default_rng(0))
    frames = (frame for part in (idle.hold(action[0], 300 - len(action)), action) for frame in part)
    write_video(out / "piece.mp4", frames, 30, preset="veryfast", g="60", crf="28", threads="0")
    windowing, result = Predictor(out.parent / "adapt/run", "onnx").manifest.windowing, {}
    for minutes in (60, 6):
        path = write_looped(out / f"{minutes}.mp4", out / "piece.mp4", 60 * minutes)
        recording, started = CachedVideo(Video(path), path, 0, 60 * minutes, (0, 0)), time.monotonic()
        with peak_mb() as peak:
            windows = len(
                cut_recordings(
                    [recording], FrameCache(**cpu().cache.model_dump()), windowing, cpu().footage.max_windows
                ).active
            )
        result[f"{minutes}_minutes"] = {"seconds": time.monotonic() - started, "windows": windows, "peak_mb": peak[0]}
    with av.open(str(path)) as container:
        container.streams.video[0].codec_context.thread_type, started = "AUTO", time.monotonic()
        Counter(frame.width for frame in container.decode(video=0))
    return result | {"decoding_an_hour_seconds": 10 * (time.monotonic() - started)}


def lengths(data: Path, out: Path) -> dict[str, Any]:
    """`watch`'s memory on 1 and on 60 minutes, with the tests' tiny model, so that no weights hide a leak."""
    piece = out / "piece.mp4"
    write_recording(piece, accuracy.clips_of(data / "test")[:1], seed=0)
    model, result = Path(unite_sdk.__file__).parents[1] / "tests/fixtures/format-2", {}
    for minutes in (1, 60):
        command = [
            sys.executable,
            "-m",
            "unite_sdk",
            "watch",
            model,
            write_looped(out / "long.mp4", piece, 60 * minutes),
        ]
        with (
            subprocess.Popen([*command, "--window", "1.3"], stdout=subprocess.DEVNULL) as process,
            peak_mb(process.pid) as peak,
        ):
            started = time.monotonic()
            process.wait()
        result[f"{minutes}_minutes"] = {"peak_mb": peak[0], "seconds": time.monotonic() - started}
    return result


def streams(data: Path, out: Path) -> dict[str, Any]:
    """All play the same recording, so all but the one that is cut should report the same actions."""
    predictor = wide.opened(out.parent / "adapt/run")
    cameras = {f"camera-{n}": Camera(out.parent / "events/test/camera-0/0.mp4") for n in range(_STREAMS)}
    for delay, is_up in ((10, False), (20, True)):
        threading.Timer(delay, setattr, (cameras["camera-0"], "is_up", is_up)).start()
    for camera in cameras.values():
        threading.Timer(_STREAM_SECONDS, camera.close).start()
    found, started = {name: {"actions": [], "outages": 0, "dropped": 0} for name in cameras}, time.monotonic()
    with peak_mb() as peak:
        for segment in predictor.watch({name: camera.url for name, camera in cameras.items()}):
            if time.monotonic() - started > _STREAM_SECONDS:
                break
            mine = found[segment.source]
            mine["actions"] += [segment.label] if segment.kind == "start" else []
            mine["outages"] += segment.kind == "outage" and segment.end is None
            mine["dropped"] = segment.dropped
    return {"cameras": found, "peak_mb": peak[0]}


if __name__ == "__main__":
    run_cases(
        __doc__,
        {"adapt": adapt, "events": events, "scan": scan, "streams": streams, "lengths": lengths}
        | wide.CASES
        | nothing.CASES,
        Path("runs/footage"),
    )
