"""Compare an export with the FP32 model on real videos. Noise would hide a broken graph."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from unite_sdk.errors import UniteError
from unite_sdk.progress import track
from unite_sdk.runtime.backends import Backend
from unite_sdk.runtime.batching import Batcher
from unite_sdk.runtime.classifier import Classifier
from unite_sdk.runtime.manifest import ExportCheck
from unite_sdk.video.identity import Video
from unite_sdk.video.pixels import Pixels
from unite_sdk.video.sampling import even_positions
from unite_sdk.video.views import diverse_order
from unite_sdk.video.workers import map_ahead

Item = TypeVar("Item")

CHECK_VIDEOS = {"fp32": 16, "fp16": 16, "int8": 48, "fp8": 48}
CHECK_VIEWS = 3
EARLY_EXIT_VIDEOS = {"cpu": 64, "cuda": 512}
TOLERANCE = 1e-3
_CANDIDATES = 128
_MIN_AGREEMENT = 90
_CLEAR_FALL = 0.2  # a label that changes with less was nearly a tie


def spread_over_classes(videos: Sequence[Item], predicted: Sequence[object]) -> list[Item]:
    """One video of each predicted class, then a second of each, and so on."""
    seen, turns = Counter[object](), []
    for label in predicted:
        seen[label] += 1
        turns.append(seen[label])
    return [videos[index] for index in np.argsort(turns, kind="stable")]


def choose_videos(reference: Classifier, videos: Sequence[Video]) -> list[Video]:
    """Readable videos, spread over the classes that one view of each predicts."""
    candidates = [videos[index] for index in even_positions(len(videos), _CANDIDATES)]
    answers = track(reference.glancing().predict(candidates), "Choosing videos to check on", len(candidates))
    readable = {video: answer.label for video, answer in zip(candidates, answers, strict=True) if not answer.error}
    if not readable:
        raise UniteError("No video could be read to check the export. Name some target videos with `--videos`.")
    return spread_over_classes(list(readable), list(readable.values()))


@dataclass(frozen=True)
class Trial:
    """The most diverse views of some videos `[videos, views, ...]`, and the FP32 model's answers."""

    views: Pixels
    expected: np.ndarray
    classes: list[str]

    @classmethod
    def of(cls, reference: Classifier, videos: Sequence[Video]) -> "Trial":
        order = diverse_order(reference.manifest.sampling)[:CHECK_VIEWS]
        views = np.stack(list(map_ahead(lambda video: reference.open(video).cut(order), videos)))
        return cls(views, _answers(reference.run, views), reference.manifest.classes)

    def check(self, exported: Backend) -> ExportCheck:
        exported(self.views[0, :1])
        started = time.perf_counter()
        actual = _answers(Batcher(exported), self.views)
        speed = self.views.shape[0] * self.views.shape[1] / (time.perf_counter() - started)
        labels, difference = self.expected.mean(axis=1).argmax(axis=1), float(np.abs(self.expected - actual).max())
        agrees = actual.mean(axis=1).argmax(axis=1) == labels
        check = ExportCheck(
            videos=len(labels),
            classes=len(set(labels)),
            max_difference=difference,
            top1_agreement=100 * agrees.mean(),
            class_agreement={self.classes[label]: 100 * agrees[labels == label].mean() for label in np.unique(labels)},
            views_per_second=speed,
            device=exported.device,
        )
        fall = (self.expected - actual).mean(axis=1)[np.arange(len(labels)), labels]
        if fault := self._fault(check, exported, labels, ~agrees & (fall > TOLERANCE), fall):
            raise UniteError(
                f"The {exported.precision} export failed its check on {len(labels)} videos: {fault}. "
                "It was discarded, and the rest of the model is intact."
            )
        return check

    def _fault(
        self, check: ExportCheck, exported: Backend, labels: np.ndarray, changed: np.ndarray, fall: np.ndarray
    ) -> str | None:
        if np.isnan(check.max_difference):
            return "some outputs are not numbers"
        if exported.precision == "fp32" and exported.name == "onnx" and check.max_difference > TOLERANCE:
            return f"probabilities differ by {check.max_difference:.2g}"
        if changed.sum() > max(1, len(labels) * (1 - _MIN_AGREEMENT / 100)):
            return f"only {check.top1_agreement:.0f}% of its labels are FP32's"
        for label in np.unique(labels):
            if (changed & (fall > _CLEAR_FALL))[labels == label].mean() >= 0.5:
                return f"it loses the class {self.classes[label]}"
        return None


def describe(check: ExportCheck, precision: str) -> str:
    worst = min(check.class_agreement, key=check.class_agreement.__getitem__)
    lowest = f" (lowest: {check.class_agreement[worst]:.0f}% for {worst})" if check.top1_agreement < 100 else ""
    return (
        f"{precision}: {check.top1_agreement:.0f}% of {check.videos} labels in {check.classes} classes agree with FP32"
        f"{lowest}, probabilities within {check.max_difference:.0e}; "
        f"{check.views_per_second:.1f} views/s on {check.device}."
    )


def _answers(run: Batcher, views: Pixels) -> np.ndarray:
    return run(views.reshape(-1, *views.shape[2:])).reshape(*views.shape[:2], -1)
