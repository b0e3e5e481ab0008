"""Time `unite adapt` with its defaults beside an earlier release: python benchmarks/whole_run.py TASK [--against REV]

TASK holds `source/`, `target/` and `test/`. Each run starts with an empty frame cache, and with CLIP downloaded.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
_RELEASE = "4a75cc4"  # 0.3.0


def run(code: Path, task: Path, out: Path) -> dict[str, float]:
    def unite(*arguments: object) -> bytes:
        environment = os.environ | {"PYTHONPATH": str(code), "UNITE_CACHE": f"{out}-cache"}
        command = [sys.executable, "-m", "unite_sdk", *map(str, arguments)]
        return subprocess.check_output(command, env=environment, cwd=code)

    started = time.perf_counter()
    unite("adapt", "--source", task / "source", "--target", task / "target", "--out", out)
    seconds = time.perf_counter() - started
    return {"seconds": seconds, "test_top1": json.loads(unite("evaluate", out, task / "test", "--json"))["top1"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path)
    parser.add_argument("--against", default=_RELEASE)
    parser.add_argument("--out", type=Path, default=Path("runs/whole"), help="It must not hold an earlier result.")
    arguments = parser.parse_args()
    task, out = arguments.task.resolve(), arguments.out.resolve()
    out.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as release:
        archive = subprocess.check_output(["git", "archive", arguments.against, "unite_sdk"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        before = run(Path(release), task, out / "before")
    now = run(ROOT, task, out / "now")
    print(json.dumps({"before": before, "now": now, "speedup": before["seconds"] / now["seconds"]}))


if __name__ == "__main__":
    main()
