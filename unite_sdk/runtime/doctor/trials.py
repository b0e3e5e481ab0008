"""Try a back end on the built-in model, in a process of its own: a broken library may crash or hang."""

import json
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from unite_sdk.errors import UniteError
from unite_sdk.runtime.backends import open_backend
from unite_sdk.runtime.backends.base import Provider
from unite_sdk.runtime.manifest import ModelFolder
from unite_sdk.runtime.probes import probe, reproduces

MODEL = Path(__file__).with_name("model")
"""A tiny ViT with random weights, written by `tests/doctor_model.py`."""

_PATIENCE_SECONDS = 55
_START = "import sys; from unite_sdk.runtime.doctor.trials import run; run(*sys.argv[1:])"


@dataclass(frozen=True)
class Trial:
    backend: str
    library: str | None
    """The installed packages, with their versions."""
    device: str
    precision: str | None = None
    """That in which it gave the right answers, if it did."""
    problem: str | None = None

    @property
    def outcome(self) -> str:
        if self.precision:
            return f"works in {self.precision}"
        if self.problem:
            return "fails" if self.library else "not installed"
        return "no such device"


def try_backend(provider: Provider, library: str | None, device: str) -> Trial:
    if not provider.is_installed:
        return Trial(provider.name, None, device, problem=provider.not_installed)
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(MODEL, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)  # an engine is kept beside it
        Path(folder).chmod(0o700)  # the package's own folder may be read-only
        outcome = _in_a_process(folder, provider.name, device)
    return Trial(provider.name, library or "of unknown version", device, **outcome)


def _in_a_process(*arguments: str) -> dict[str, str]:
    command = [sys.executable, "-c", _START, *arguments]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        return {"problem": f"It gave no answer in {_PATIENCE_SECONDS} s. Try again when the machine is idle."}
    if done.returncode:
        last_words = done.stderr.strip().rpartition("\n")[2]
        return {"problem": f"It crashed with status {done.returncode} ({last_words}). Install its library again."}
    return json.loads(done.stdout.splitlines()[-1])


def run(folder: str, backend_name: str, device: str) -> None:
    model = ModelFolder.open(folder)
    try:
        backend = open_backend(model, backend_name, device)
        if not reproduces(probe(backend, model.manifest), model.manifest.references["fp32"], backend.precision):
            raise UniteError(f"It gives wrong answers in {backend.precision}. Use another back end.")
    except UniteError as error:
        print(json.dumps({"problem": str(error)}))
    else:
        print(json.dumps({"precision": backend.precision}))
