"""All that needs a GPU, in slots of ten minutes: python benchmarks/gpu.py OUT [PART...]

It needs no network and no data. Each result is added to OUT/results.jsonl as it comes, and all else to OUT/log.txt.
A part starts only if its time limit fits what is left of the slot. Repeat the command to go on with the next.
"""

import argparse
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import psutil

ROOT = Path(__file__).resolve().parents[1]


class Part(NamedTuple):
    arguments: list[str]
    """For Python. Each line of JSON that it prints is a result."""
    minutes: float
    """It is stopped after this."""


def parts(tiny: bool) -> dict[str, Part]:
    size = ["--tiny"] if tiny else []
    inference = ["benchmarks/inference.py", "--only", "base", "--brief", *size, "--backends"]
    training = ["benchmarks/training.py", *size]
    # Only these files, since the others import libraries that a bare GPU machine may lack.
    tests = [str(path) for path in sorted(ROOT.glob("tests/**/test_*.py")) if "mark.cuda" in path.read_text()]
    workers = ["--numprocesses", "4"] if find_spec("xdist") and not tiny else []
    return {
        "doctor": Part(["-m", "unite_sdk", "doctor", "--json"], 1.2),
        "tests": Part(["-m", "pytest", "-m", "cuda", "-v", "-ra", "--tb=short", *workers, *tests], 4),
        "inference": Part([*inference, "torch", "onnx"], 4),
        "training": Part([*training, "--compile"], 6),
        "eager": Part([*training, "--no-compile", "--no-baseline"], 2.5),
        "12gb": Part([*training, "--no-compile", "--no-baseline", "--steps", "2", "--memory-gb", "12"], 2.5),
        "profile": Part([*training, "--compile", "--no-baseline", "--steps", "4", "--profile"], 4),
        "engine": Part([*inference, "tensorrt"], 5),
        "whole": Part([*training, "--whole"], 9),
    }


class Results:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.log = folder / "log.txt"
        self._path = folder / "results.jsonl"
        self._path.touch()

    def add(self, part: str, row: dict[str, Any]) -> None:
        line = json.dumps({"part": part} | row)
        with self._path.open("a") as file:
            print(line, file=file)
        print(line, flush=True)

    def ended(self) -> dict[str, str]:
        """By part, how it last ended."""
        rows = map(json.loads, self._path.read_text().splitlines())
        return {row["part"]: row["ended"] for row in rows if "ended" in row}


def run_part(name: str, part: Part, results: Results, environment: dict[str, str]) -> None:
    started = time.monotonic()
    is_late = threading.Event()
    with (
        results.log.open("a", buffering=1) as log,
        subprocess.Popen(
            [sys.executable, "-u", *part.arguments],
            cwd=ROOT,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            errors="replace",
        ) as process,
    ):

        def stop() -> None:
            is_late.set()
            _kill_with_helpers(process.pid)

        timer = threading.Timer(60 * part.minutes, stop)
        timer.daemon = True
        timer.start()
        log.write(f"\n== {name}\n")
        for line in process.stdout or ():
            log.write(line)
            with suppress(json.JSONDecodeError):
                if isinstance(row := json.loads(line), dict):
                    results.add(name, row)
        status = process.wait()
        timer.cancel()
    ending = {"ended": "out of time" if is_late.is_set() else "failed" if status else "done"}
    if status or name == "tests":
        ending["last_lines"] = results.log.read_text(errors="replace").splitlines()[-8:]
    results.add(name, ending | {"seconds": round(time.monotonic() - started)})


def _kill_with_helpers(process_id: int) -> None:
    with suppress(psutil.Error):
        process = psutil.Process(process_id)
        for each in [*process.children(recursive=True), process]:
            with suppress(psutil.Error):
                each.kill()


def run_slot(wanted: dict[str, Part], results: Results, minutes: float, environment: dict[str, str]) -> list[str]:
    """The parts that are left for the next slot."""
    deadline = time.monotonic() + 60 * minutes
    for number, (name, part) in enumerate(wanted.items()):
        if number and time.monotonic() + 60 * part.minutes > deadline:
            return list(wanted)[number:]
        run_part(name, part._replace(minutes=min(part.minutes, minutes)), results, environment)
    return []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts(False))}; by default those not yet in OUT")
    parser.add_argument("--minutes", type=float, default=9.5, help="the slot")
    parser.add_argument("--tiny", action="store_true", help="rehearse on tiny networks, which a CPU can")
    arguments = parser.parse_intermixed_args()
    known = parts(arguments.tiny)
    if unknown := set(arguments.parts) - set(known):
        parser.error(f"there is no part {unknown.pop()!r}")
    results = Results(arguments.out)
    names = arguments.parts or [name for name in known if name not in results.ended()]
    # The package need not be installed, and nothing may be fetched.
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "HF_HUB_OFFLINE": "1"}
    if left := run_slot({name: known[name] for name in names}, results, arguments.minutes, environment):
        print(f"Left for the next slot: {' '.join(left)}", file=sys.stderr)
    sys.exit(any(results.ended()[name] != "done" for name in names if name not in left))


if __name__ == "__main__":
    main()
