"""The inputs and the stopwatch of `features.py`."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

import costs
from recordings import write_looped
from synthetic import linked, write_panning, write_random_clip
from timing import CPU_PRECISION, now, show
from unite_sdk import Predictor
from unite_sdk.data.cache import FrameCache
from unite_sdk.export.graphs import GraphExporter
from unite_sdk.methods.unite import adapter
from unite_sdk.runtime.manifest import ModelFolder

CLIP_SECONDS = 4
VIEW_FRAMES = 16
SIDE = 224
TRAINING_IMPORTS = "import av, open_clip, torch"
METER = costs.Meter()
# Random weights pass no check, so the precision that the matrix rate is measured in must be asked for.
RUNTIME_FLAGS = "--device", "cpu", "--precision", CPU_PRECISION
_CACHED_FRAMES = 32


@dataclass(frozen=True)
class Inputs:
    name: str
    size: tuple[int, int]
    suffix: str
    per_domain: int
    predicted: int
    recording_seconds: int
    out: Path

    @property
    def clip(self) -> Path:
        return self.looped("clip", CLIP_SECONDS)

    @property
    def run(self) -> Path:
        return self.out / self.name / "run"

    def looped(self, name: str, length: float) -> Path:
        original = write_panning(self.out / self.name / "original.mp4", *self.size, 30 * CLIP_SECONDS)
        path = original.with_name(name + self.suffix)
        return path if path.exists() else write_looped(path, original, length)

    def folder(self, name: str, count: int) -> Path:
        return linked(self.clip, self.out / self.name / name, count, in_classes=name != "target")

    def domains(self) -> tuple[Path, Path]:
        return self.folder("source", self.per_domain), self.folder("target", self.per_domain)

    def filling(self, clips: int) -> float:
        """The cost of putting so many in the frame cache."""
        size = FrameCache(_CACHED_FRAMES, SIDE, 0).expected_bytes(clips)
        return costs.decoding([self.clip] * clips, _CACHED_FRAMES, SIDE) + costs.writing(size, self.out)

    def reading(self, clips: int) -> float:
        """The cost of decoding so many for all their views."""
        return costs.decoding([self.clip] * clips, VIEW_FRAMES, SIDE)

    def settings(self) -> dict[str, Any]:
        steps = {f"{stage}.steps": self.per_domain // 5 for stage in adapter.STAGES}
        return steps | {"teacher": write_random_clip(self.out / "clip", 32), "describe_classes": False}


@contextmanager
def timed(feature: str, interface: str, inputs: str, known_cost: float = 0) -> Iterator[list[float]]:
    """Afterwards the list holds the cost, for the same work through another interface."""
    started, before, cost = now(), METER.cost, []
    yield cost
    taken = now() - started
    cost.append(known_cost + METER.cost - before)
    show(feature=feature, interface=interface, input=inputs, seconds=taken, should=cost[0], ratio=taken / cost[0])


@contextmanager
def knowing_the_view_cost() -> Iterator[None]:
    """A run's graph is traced from weights that exist only once its export begins."""
    begin = GraphExporter.__init__

    def begin_and_measure(exporter: GraphExporter, model: ModelFolder, *arguments: Any, **options: Any) -> None:
        METER.measure_view(model)
        begin(exporter, model, *arguments, **options)

    with patch.object(GraphExporter, "__init__", begin_and_measure):
        yield


def unite(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "unite_sdk", *map(str, arguments)], check=True, capture_output=True)


def empty_cache() -> None:
    shutil.rmtree(os.environ["UNITE_CACHE"], ignore_errors=True)


def loading(run: Path) -> float:
    graph = str(run / "model/model.onnx")
    return costs.starting(f"import av, onnxruntime; onnxruntime.InferenceSession({graph!r})")


def opened(run: Path) -> Predictor:
    METER.measure_view(ModelFolder.open(run))
    predictor = Predictor(run, device="cpu", precision=CPU_PRECISION)
    predictor.warm_up()
    return predictor
