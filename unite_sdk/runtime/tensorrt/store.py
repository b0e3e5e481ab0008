"""Keep one verified engine per graph, shape of input, GPU type and TensorRT version."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from unite_sdk.common.files import cache_folder, replacing, sha256, write_text
from unite_sdk.common.progress import say
from unite_sdk.errors import UniteError
from unite_sdk.runtime.backends import Backend
from unite_sdk.runtime.driver import Gpu
from unite_sdk.runtime.manifest import ModelFolder, graph_name
from unite_sdk.runtime.probes import reproduces_in_full_batches
from unite_sdk.runtime.tensorrt.build import Profile, build_engine, library

Engine = TypeVar("Engine", bound=Backend)


def open_engine(
    model: ModelFolder, precision: str, views_a_row: int, gpu: Gpu, load: Callable[[bytes], Engine | None]
) -> tuple[Engine, Path]:
    """`load` gives None for an engine that this device cannot run. A hash beside an engine marks it verified."""
    manifest, graph = model.manifest, graph_name(precision)
    if precision not in manifest.references:
        raise UniteError(f"{model.path} has no reference outputs to verify an engine with. Run `unite export` on it.")
    platform = re.sub(r"[^\w.]+", "-", f"{gpu.kind} {library().__name__} {library().__version__}")
    name = f"{precision}-{manifest.files[graph][:12]}-views{views_a_row}-{platform}.plan"
    folders = model.path / "engines", cache_folder() / "engines"
    for path in (folder / name for folder in folders):
        with suppress(OSError):
            if _checksum(path).read_bytes() == sha256(path).encode() and (engine := load(path.read_bytes())):
                return engine, path

    say(f"Building a {precision} TensorRT engine for {gpu.name}. This takes a few minutes, once.")
    folder = folders[0] if os.access(folders[0] if folders[0].exists() else model.path, os.W_OK) else folders[1]
    free_bytes, _ = gpu.memory()
    profile = Profile.fitting(manifest, precision, views_a_row, free_bytes)
    plan = build_engine(model.verified(graph), manifest, precision, profile, folder / f"{platform}.timings")
    if not (engine := load(plan)):
        raise UniteError(f"{gpu.name} cannot load the engine that was just built. Use `--backend onnx`.")
    if not reproduces_in_full_batches(engine, manifest, precision):
        raise UniteError(
            f"The {precision} engine does not reproduce the model's reference outputs on {gpu.name}, "
            "so it was discarded. Use a higher `--precision`, or `--backend onnx`."
        )
    with replacing(folder / name) as scratch:
        scratch.write_bytes(plan)
    write_text(_checksum(folder / name), sha256(folder / name))
    return engine, folder / name


def discard_engine(path: Path) -> None:
    _checksum(path).unlink(missing_ok=True)
    path.unlink(missing_ok=True)


def _checksum(engine: Path) -> Path:
    return engine.with_suffix(".sha256")
