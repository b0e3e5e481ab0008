"""What live cameras cost, how fast alerts leave, and whether they outlast a dead broker and a killed watcher.

DATA holds `courtyard/` and `nothing/`, and MODEL was adapted to `courtyard`. MediaMTX and Mosquitto must be on the
path. The stream is synthetic: a noisy 720p still, into which one clip is pasted once a minute.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import urllib.request
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from fractions import Fraction
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import av
import numpy as np
import psutil
from prometheus_client.parser import text_string_to_metric_families

from cases import recorded
from recordings import frames_of
from services import Hook, MediaMtx, Mosquitto, Subscriber
from streaming import Camera, Publisher
from unite_sdk import Predictor
from unite_sdk.runtime.alerts.outlets import Outlets
from unite_sdk.runtime.alerts.settings import OutletSettings
from unite_sdk.runtime.watching.segment import Segment
from unite_sdk.runtime.watching.windows import WindowScorer
from unite_sdk.video.areas import EVERYTHING
from unite_sdk.video.observer import Observer
from unite_sdk.video.streams import Sample

WIDTH, HEIGHT = 1280, 720
_CLIP_RATE = 30
SECONDS = 60
_IDLE_SECONDS = 10
_PHASES = 4


def stream(rate: int, data: Path, out: Path) -> Path:
    """As a camera encodes: H.264 at 2 Mbit/s for 25 frames a second, with no B-frames and a keyframe every 2 s."""
    if (path := out.parent / "stream.mp4").exists():
        return path
    with av.open(str(data / "nothing/elsewhere/car.mp4")) as container:
        still = next(container.decode(video=0)).reformat(WIDTH, HEIGHT, "rgb24").to_ndarray()
    action = frames_of(min((data / "courtyard/test/kick").iterdir()))
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 2, (2 * HEIGHT, 2 * WIDTH)).round().astype(np.int16)
    options = dict.fromkeys(["b", "maxrate", "bufsize"], f"{80 * rate}k")
    options |= {"preset": "veryfast", "bf": "0", "g": str(2 * rate), "sc_threshold": "0"}
    with av.open(str(out.parent / "piece.mp4"), "w") as container:
        video = container.add_stream("libx264", rate, options=options)
        video.codec_context.width, video.codec_context.height = WIDTH, HEIGHT
        for number in range(2 * _IDLE_SECONDS * rate):
            pasted = action[np.clip(round((number / rate - _IDLE_SECONDS - 2) * _CLIP_RATE), 0, len(action) - 1)]
            still[300:, 700:][: len(pasted), : pasted.shape[1]] = pasted
            planes = av.VideoFrame.from_ndarray(still, "rgb24").to_ndarray(format="yuv420p")
            top, left = rng.integers((HEIGHT, WIDTH))
            planes[:HEIGHT] = (planes[:HEIGHT] + noise[top : top + HEIGHT, left : left + WIDTH]).clip(0, 255)
            container.mux(video.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(video.encode())
    return _with_idle_repeated(out.parent / "piece.mp4", path, rate)


def _with_idle_repeated(piece: Path, path: Path, rate: int) -> Path:
    with av.open(str(piece)) as source, av.open(str(path), "w") as target:
        video = target.add_stream_from_template(source.streams.video[0])
        packets = [(bytes(packet), packet.is_keyframe) for packet in source.demux(video=0) if packet.size]
        idle, busy = packets[: _IDLE_SECONDS * rate], packets[_IDLE_SECONDS * rate :]
        for number, (content, is_keyframe) in enumerate(idle * (SECONDS // _IDLE_SECONDS - 1) + busy):
            packet = av.Packet(content)
            packet.pts = packet.dts = number
            packet.time_base = Fraction(1, rate)
            packet.is_keyframe = is_keyframe
            packet.stream = video
            target.mux(packet)
    return path


def profile(model: Path, rate: int, data: Path, out: Path) -> dict[str, Any]:
    """Milliseconds of CPU for each second of one stream."""
    predictor = Predictor(model)
    scorer = WindowScorer(predictor.classifier, None, False, Event())
    observe = Observer(scorer.plan, EVERYTHING, Fraction(1))
    spent: Counter[str] = Counter()
    samples = []
    with av.open(str(stream(rate, data, out))) as container:
        container.streams.video[0].codec_context.thread_count = 1
        for frame in _timed(container.decode(video=0), spent, "decoding every frame"):
            while (moment := len(samples) * scorer.plan.step) <= frame.time:
                samples += _timed((Sample(moment, observe(frame)) for _ in range(1)), spent, "movement and crops")
    predictor.warm_up()
    list(_timed(scorer.segments("", iter(samples), is_live=True), spent, "the model"))
    costs = {name: 1000 * seconds / SECONDS for name, seconds in spent.items()}
    return costs | {"window": scorer.seconds, "running": str(predictor)}


def _timed(items: Iterable[Any], spent: Counter[str], name: str) -> Iterator[Any]:
    started = time.process_time()
    for item in items:
        spent[name] += time.process_time() - started
        yield item
        started = time.process_time()


def sixteen(model: Path, rate: int, minutes: float, data: Path, out: Path) -> dict[str, Any]:
    """Over RTSP, with every outlet on. Four cameras show their action at the same moment."""
    video = stream(rate, data, out)
    with ExitStack() as stack:
        server = stack.enter_context(closing(MediaMtx(out, logLevel="warn")))
        broker = stack.enter_context(closing(Mosquitto(out)))
        subscriber = stack.enter_context(closing(Subscriber(broker)))
        for phase in range(_PHASES):
            time.sleep(SECONDS / _PHASES if phase else 0)
            stack.enter_context(closing(Publisher(video, f"{server.url}/{phase}")))
        time.sleep(1)
        cameras = [f"camera-{number}={server.url}/{number % _PHASES}" for number in range(16)]
        outlets = ["--mqtt", broker.url, "--snapshots", out / "snapshots", "--snapshots-mb", 200, "--metrics-port", 0]
        watcher = stack.enter_context(_watcher(model, out, *cameras, *outlets, stdout=(out / "lines.jsonl").open("w")))
        stack.callback(watcher.terminate)
        url = next(line for line in watcher.stderr if "Metrics" in line).split()[3].rstrip(",")
        rows = []
        while len(rows) <= minutes:
            time.sleep(60)
            rows.append(_usage(watcher.pid, server.process.pid) | _metrics(url))
            print(rows[-1], file=sys.stderr, flush=True)
        watcher.terminate()
        print(watcher.stderr.read(), file=sys.stderr)
    first, last = rows[0], rows[-1]
    cores = {name: (last[name] - first[name]) / (last["at"] - first["at"]) for name in first if name.endswith("_cpu")}
    lines = [json.loads(line) for line in (out / "lines.jsonl").read_text().splitlines()]
    return {
        "cores": cores,
        "memory_mb": [round(row["memory_mb"]) for row in rows],
        "worst_lag": max(row["lag"] for row in rows),
        "dropped": last["dropped"],
        "outages": last["outages"],
        "events": sum(line["kind"] == "start" for line in lines),
        "starts_delivered": sum(alert["kind"] == "start" for alert in subscriber.alerts.queue),
    }


def _watcher(model: Path, out: Path, *arguments: object, stdout: Any = subprocess.PIPE) -> subprocess.Popen[str]:
    command = [sys.executable, "-m", "unite_sdk", "watch", model, "--json", *map(str, arguments)]
    environment = os.environ | {"UNITE_STATE": str(out / "state")}
    return subprocess.Popen(command, stdout=stdout, stderr=subprocess.PIPE, text=True, env=environment)


def _usage(watcher: int, server: int) -> dict[str, float]:
    """Memory is proportional: a library that the decoders share counts once."""
    main = psutil.Process(watcher)
    decoders = main.children()
    return {
        "at": time.monotonic(),
        "watcher_cpu": sum(main.cpu_times()[:2]),
        "decoders_cpu": sum(sum(each.cpu_times()[:2]) for each in decoders),
        "serving_cpu": sum(psutil.Process(server).cpu_times()[:2]) + time.process_time(),
        "memory_mb": sum(each.memory_full_info().pss for each in [main, *decoders]) / 1e6,
    }


def _metrics(url: str) -> dict[str, float]:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
        families = text_string_to_metric_families(answer.read().decode())
    values = {family.name: [sample.value for sample in family.samples] for family in families}
    return {
        "lag": max(values["unite_camera_lag_seconds"]),
        "dropped": sum(values["unite_camera_dropped_frames"]),
        "outages": sum(values["unite_camera_outages"]),
    }


def latency(data: Path, out: Path) -> dict[str, Any]:
    """Milliseconds from an event's being known until a receiver on loopback has it, the write to disk included."""
    os.environ["UNITE_STATE"] = str(out / "state")
    with closing(Mosquitto(out)) as broker, closing(Subscriber(broker)) as subscriber, closing(Hook()) as hook:
        outlets = Outlets(OutletSettings(hook.url, broker.url), [], "", [], 1)
        delays: dict[str, list[float]] = {"webhook": [], "mqtt": []}
        for number in range(200):
            known = time.time()
            outlets.send(Segment("door", number, None, "kick", 1, "start"))
            for name, inbox in (("webhook", hook), ("mqtt", subscriber)):
                delays[name].append(1000 * (inbox.take()["arrived"] - known))
            time.sleep(0.1)
        outlets.close()
    return {name: {"median": np.median(each), "worst": max(each)} for name, each in delays.items()}


def outage(model: Path, rate: int, data: Path, out: Path) -> dict[str, Any]:
    """The broker is down for over a minute. The watcher is then killed, and both are started again."""
    stream(rate, data, out)
    with (
        closing(Mosquitto(out)) as broker,
        closing(Subscriber(broker)) as subscriber,
        closing(Camera(out.parent / "piece.mp4", loops=True)) as camera,
    ):
        start = partial(_watcher, model, out, camera.url, "--mqtt", broker.url)
        with start() as first:
            arrived = [subscriber.take()]
            broker.close()
            time.sleep(70)
            first.kill()
            printed = [(line["id"], line["kind"]) for line in map(json.loads, first.stdout) if line["label"]]
        broker.start()
        with start() as second:
            time.sleep(10)
            second.kill()
        arrived += subscriber.alerts.queue
    keys = [(alert["id"], alert["kind"]) for alert in arrived]
    return {"printed": len(printed), "all_arrived_in_order": list(dict.fromkeys(keys))[: len(printed)] == printed}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("cases", nargs="*", default=["profile", "latency", "outage", "sixteen"])
    parser.add_argument("--rate", type=int, default=25, help="frames a second")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--out", type=Path, default=Path("runs/cameras"), help="finished cases in it are not run again")
    given = parser.parse_args()
    cases = {
        "profile": partial(profile, given.model, given.rate),
        "latency": latency,
        "outage": partial(outage, given.model, given.rate),
        "sixteen": partial(sixteen, given.model, given.rate, given.minutes),
    }
    out = given.out.absolute() / f"{given.rate}-fps"
    for name in given.cases:
        print(json.dumps(recorded(name, cases[name], given.data, out)), flush=True)
