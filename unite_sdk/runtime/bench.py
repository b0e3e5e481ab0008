"""Measure this device: each back end in a process of its own, so that its memory is its own."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import cycle, takewhile
from pathlib import Path
from timeit import timeit

import numpy as np

from unite_sdk.common.cores import CORES
from unite_sdk.common.files import StrPath
from unite_sdk.common.progress import say
from unite_sdk.datasets.discovery import find_videos
from unite_sdk.errors import UniteError
from unite_sdk.runtime.backends import plans
from unite_sdk.runtime.driver import Gpu
from unite_sdk.runtime.manifest import ModelFolder
from unite_sdk.runtime.predictor import Predictor
from unite_sdk.runtime.watching.windows import UNKNOWN_WINDOW_SECONDS
from unite_sdk.video.decode import Footage, reading
from unite_sdk.video.encode import write_video
from unite_sdk.video.identity import Video

_MAX_VIDEOS = 256


@dataclass(frozen=True)
class Speed:
    """Times are for one video, from its file to its label."""

    backend: str
    device: str
    precision: str
    runs: int
    median_ms: float
    p99_ms: float
    decode_ms: float
    model_ms: float
    videos_per_s: float
    mean_views: float
    peak_memory_mb: float | None
    """Of the main process on the host; each decoder adds its own."""
    gpu_memory_mb: float | None
    streams: float | None
    """How many live streams like the first video `watch` keeps up with, decoding included, if none is ever idle."""


def bench(
    model: StrPath,
    videos: Sequence[StrPath] = (),
    backend: str = "auto",
    device: str = "auto",
    precision: str = "auto",
    fast: bool = False,
    seconds: float = 5,
) -> list[Speed]:
    """`auto` measures every back end that is present. With no `videos`, on a generated 720p clip."""
    names = dict.fromkeys(plan.provider.name for plan in plans(ModelFolder.open(model), backend, device, precision))
    with tempfile.TemporaryDirectory() as folder:
        found = [video for place in videos for video in find_videos(place)][:_MAX_VIDEOS] or [_generated(Path(folder))]
        rows, speeds = [(str(video.path), video.start, video.end) for video in found], []
        for name in names:
            say(f"Timing {name}.")
            job = json.dumps([str(Path(model)), rows, name, device, precision, fast, seconds])
            done = subprocess.run([sys.executable, "-m", __name__], input=job, stdout=subprocess.PIPE, text=True)
            speeds += [Speed(**json.loads(done.stdout.splitlines()[-1]))] if done.returncode == 0 else []
    if not speeds:
        raise UniteError("No back end could be timed; the reasons are above.")
    return speeds


def _measure(predictor: Predictor, videos: list[Video], seconds: float) -> Speed:
    classifier, fast = predictor.classifier, predictor.fast
    predictor.warm_up()
    classifier.classify(videos[0], fast)

    latencies, model_times = [], []
    for video in _for(seconds, videos):
        before = classifier.run.seconds
        latencies.append(timeit(partial(classifier.classify, video, fast, CORES), number=1))
        model_times.append(classifier.run.seconds - before)
    started, before, computed = time.perf_counter(), classifier.run.seconds, classifier.run.views
    answers = list(classifier.predict(_for(seconds, videos), fast))
    elapsed, views = time.perf_counter() - started, classifier.run.views - computed
    view_seconds = min(classifier.run.seconds - before, elapsed) / views
    return Speed(
        predictor.backend,
        predictor.device,
        predictor.precision,
        runs=len(latencies),
        median_ms=1000 * float(np.median(latencies)),
        p99_ms=1000 * float(np.quantile(latencies, 0.99)),
        decode_ms=1000 * float(np.median(np.subtract(latencies, model_times))),
        model_ms=1000 * float(np.median(model_times)),
        videos_per_s=len(answers) / elapsed,
        mean_views=views / len(answers),
        peak_memory_mb=_peak_memory(),
        gpu_memory_mb=_gpu_memory(predictor.device) if predictor.device.startswith("cuda") else None,
        streams=_streams(predictor, videos[0], view_seconds) if predictor.manifest.input.can_stream else None,
    )


def _streams(predictor: Predictor, video: Video, view_seconds: float) -> float:
    """A live stream has every frame decoded. On a CPU the model and the decoders share the cores."""
    with reading(video):
        footage = Footage(video)
        frames = footage.grid()[:300]
        per_frame = timeit(lambda: sum(1 for _ in footage.pick(frames)), number=1) / len(frames)
    decoding = per_frame * len(footage.times) / (footage.seconds or 1) / CORES
    windows_a_second = 2 / getattr(predictor.manifest.windowing, "seconds", UNKNOWN_WINDOW_SECONDS)
    model = windows_a_second * predictor.manifest.sampling.crops * view_seconds
    return 1 / (decoding + model if predictor.device == "cpu" else max(decoding, model))


def _for(seconds: float, videos: list[Video]) -> Iterator[Video]:
    deadline = time.perf_counter() + seconds
    yield videos[0]
    yield from takewhile(lambda _: time.perf_counter() < deadline, cycle(videos[1:] + videos[:1]))


def _peak_memory() -> float | None:
    """Linux only. `getrusage` would report the parent's peak where that is higher."""
    status = Path("/proc/self/status")
    return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6 if status.exists() else None


def _gpu_memory(device: str) -> float:
    """All that is in use on the GPU, other programs' share included."""
    free, total = Gpu(device).memory()
    return (total - free) / 1e6


def _generated(folder: Path) -> Video:
    scene = np.random.default_rng(0).integers(256, size=(45, 100, 3), dtype=np.uint8).repeat(16, 0).repeat(16, 1)
    write_video(folder / "720p.mp4", (scene[:, 4 * at :][:, :1280].copy() for at in range(60)), 30, preset="veryfast")
    return Video(folder / "720p.mp4")


def _main() -> None:
    model, rows, backend, device, precision, fast, seconds = json.load(sys.stdin)
    try:
        predictor = Predictor(model, backend, device, precision=precision, fast=fast)
        speed = _measure(predictor, [Video(Path(path), *span) for path, *span in rows], seconds)
    except UniteError as error:
        say(f"Not timed: {error}")
        sys.exit(1)
    print(json.dumps(asdict(speed)))


if __name__ == "__main__":
    _main()
