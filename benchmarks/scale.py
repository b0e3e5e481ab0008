"""Check that start-up time and memory grow no faster than the data: python benchmarks/scale.py

Tiny clips, so that what is timed is our own bookkeeping. Each size gets a process of its own.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from memory import peak_mb, resident_mb
from synthetic import CLASSES, linked, write_panning
from unite_sdk.data.cache import FrameCache
from unite_sdk.methods.unite.dataset import Dataset
from unite_sdk.methods.unite.listing import Listing
from unite_sdk.methods.unite.presets import resolve_config


def measure(clips: int, folder: Path) -> dict[str, float]:
    os.environ["UNITE_CACHE"], video = str(folder), write_panning(folder / "video.mp4", 64, 48, frames=8)
    config, result = resolve_config("cpu", False, {"cache.short_side": 32}), {"clips": clips}
    if clips >= 100_000:
        rows = (f"video.mp4,{number},{number + 1},{CLASSES[number % len(CLASSES)]}\n" for number in range(clips))
        (folder / "list.csv").write_text("path,start,end,label\n" + "".join(rows))
        work = {"list": lambda: Listing.find(folder / "list.csv", folder / "list.csv")}
    else:
        places = (
            linked(video, folder / "source", clips // 2, in_classes=True),
            linked(video, folder / "target", clips // 2),
        )

        def start() -> None:
            data = Dataset(Listing.find(*places), FrameCache(**config.cache.model_dump()), config)
            data.fingerprint(), data.duplicates(), data.held_out(0)

        work = {"cold": start, "warm": start}
    before = resident_mb()
    with peak_mb() as peak:
        for name, job in work.items():
            started = time.perf_counter()
            job()
            result[f"{name}_seconds"] = time.perf_counter() - started
    return result | {"added_mb": peak[0] - before}


if __name__ == "__main__":
    if sys.argv[1:]:
        with tempfile.TemporaryDirectory() as name:
            print(json.dumps(measure(int(sys.argv[1]), Path(name))))
    else:
        for size in (2_000, 20_000, 100_000):
            subprocess.run([sys.executable, __file__, str(size)], check=True)
