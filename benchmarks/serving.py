"""Time `unite serve` on loopback beside the same model in-process: python benchmarks/serving.py MODEL CLIPS [--fast]"""

import argparse
import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import httpx

from memory import resident_mb
from server import serving
from unite_sdk import Predictor
from unite_sdk.datasets.discovery import find_videos
from unite_sdk.serve.limits import Limits

_CLIENTS, _REQUESTS = 16, 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("clips", type=Path)
    parser.add_argument("--fast", action="store_true")
    parser.add_argument("--videos", type=int, default=48)
    arguments = parser.parse_args()
    found = find_videos(arguments.clips)
    paths = [video.path for video in islice(cycle(found[:: max(len(found) // arguments.videos, 1)]), arguments.videos)]
    uploads, predictor = [path.read_bytes() for path in paths], Predictor(arguments.model, fast=arguments.fast)
    predictor.warm_up()
    client = httpx.Client(timeout=600, limits=httpx.Limits(max_connections=None, max_keepalive_connections=_CLIENTS))
    with serving(arguments.model, *["--fast"] * arguments.fast) as (url, process):

        def post(content: bytes) -> int:
            return client.post(f"{url}/predict", files={"file": content}).status_code

        def together(contents: list[bytes], clients: int) -> list[int]:
            with ThreadPoolExecutor(clients) as pool:
                return list(pool.map(post, contents))

        predictor.predict(paths[:4]), together(uploads[:4], 4)
        times = [time.perf_counter()]
        for work in (lambda: predictor.predict(paths), lambda: together(uploads, _CLIENTS)):
            work()
            times.append(time.perf_counter())
        folder, served = len(paths) / (times[1] - times[0]), len(paths) / (times[2] - times[1])

        extra = []
        for path, content in list(zip(paths, uploads, strict=True))[:20]:
            marks = (
                time.perf_counter(),
                predictor.predict(path),
                time.perf_counter(),
                post(content),
                time.perf_counter(),
            )
            extra.append(1000 * (marks[4] - 2 * marks[2] + marks[0]))

        # Ten times the clients that the queue holds. A third of the uploads are cut short or not videos.
        mixed = [[content, content[: len(content) // 2], content, content, b"text", content] for content in uploads]
        requests, statuses, memory = cycle([each for group in mixed for each in group]), Counter(), []
        for _ in range(_REQUESTS // (10 * Limits.queue) + 1):
            statuses.update(together(list(islice(requests, 10 * Limits.queue)), 10 * Limits.queue))
            memory.append(round(resident_mb(process.pid)))
    result = {"folder_videos_per_s": folder, "served_videos_per_s": served, "share": served / folder}
    print(json.dumps(result | {"median_extra_ms": median(extra), "overload": statuses, "memory_mb": memory}))


if __name__ == "__main__":
    main()
