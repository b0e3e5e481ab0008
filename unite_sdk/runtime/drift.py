"""Notice when a camera's footage has stopped looking like what the model was adapted to."""

import os
import shlex
import threading
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from unite_sdk.common.progress import say
from unite_sdk.runtime.classifier import Prediction
from unite_sdk.runtime.manifest import NOVELTY, Manifest

ENOUGH_CLIPS = 8
_ENOUGH_WINDOWS = 24  # they overlap, so each says less than a clip
_RECENT_WINDOWS = 120
_RECOVERED = 0.25  # of the recent windows are over the limit


@dataclass(frozen=True)
class Drift:
    camera: str
    """A folder, or a live source's name."""
    samples: int
    unfamiliar: float
    """The percentage of them whose novelty is over the model's limit."""

    def __str__(self) -> str:
        footage = shlex.quote(self.camera) if os.path.isdir(self.camera) else "ITS_RECORDINGS"
        return (
            f"Drift: {self.camera} does not look like the footage that this model was adapted to "
            f"({self.unfamiliar:.0f}% of {self.samples} samples are unfamiliar), so expect more mistakes there. "
            f"Run `unite adapt --from MODEL --target {footage} --out NEW_RUN`."
        )


class FolderDrift:
    """Each folder is a camera. Those with too few clips are judged together."""

    def __init__(self, manifest: Manifest, answers: Iterable[Prediction] = ()) -> None:
        self._limit = manifest.novelty_limit
        self._by_folder: dict[str, list[float]] = {}
        for answer in answers:
            self.add(answer)

    def add(self, answer: Prediction) -> None:
        if answer.path and answer.label and NOVELTY in answer.measures:
            self._by_folder.setdefault(_folder_of(answer.path), []).extend(answer.measures[NOVELTY])

    def found(self) -> list[Drift]:
        cameras = {folder: values for folder, values in self._by_folder.items() if len(values) >= ENOUGH_CLIPS}
        if small := [folder for folder in self._by_folder if folder not in cameras]:
            parent = os.path.commonpath(list(map(os.path.abspath, small))) if small[1:] else small[0]
            cameras.setdefault(parent, [value for folder in small for value in self._by_folder[folder]])
        judged = (_judge(camera, values, self._limit, ENOUGH_CLIPS) for camera, values in cameras.items())
        return [drift for drift in judged if drift]


class LiveDrift:
    """Speaks once for a camera, and again only after it has looked familiar for a while. Any thread may use it."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._recent: dict[str, deque[float]] = {}
        self._drifting: set[str] = set()
        self._lock = threading.Lock()

    def add(self, source: str, scores: np.ndarray) -> None:
        """`scores` are the model's for one window. The files of one folder count as one camera."""
        if (limit := self._manifest.novelty_limit) is None:
            return
        camera = _folder_of(source) if os.path.isfile(source) else source
        with self._lock:
            recent = self._recent.setdefault(camera, deque(maxlen=_RECENT_WINDOWS))
            recent.append(self._manifest.measured(scores)[NOVELTY].item())
            if camera in self._drifting:
                if sum(value > limit for value in recent) < _RECOVERED * len(recent):
                    self._drifting.remove(camera)
            elif drift := _judge(camera, recent, limit, _ENOUGH_WINDOWS):
                self._drifting.add(camera)
                say(str(drift))


def _judge(camera: str, values: Sequence[float], limit: float | None, enough: int) -> Drift | None:
    if limit is None or len(values) < enough or np.median(values) <= limit:
        return None
    return Drift(camera, len(values), 100 * sum(value > limit for value in values) / len(values))


def _folder_of(path: str) -> str:
    return os.path.dirname(path) or "."
