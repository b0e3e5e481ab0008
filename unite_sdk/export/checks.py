"""Compare an export with the FP32 model on real videos. Noise would hide a broken graph."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from unite_sdk.common.progress import track
from unite_sdk.errors import UniteError, VideoError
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

CHECK_VIDEOS = {"fp32": 16, "fp16": 16, "bf16": 100, "int8": 100, "fp8": 48}
_CHECK_VIEWS = 3
_VIEWS_BEFORE_SETTLING = 2
EARLY_EXIT_VIDEOS = {"cpu": 64, "cuda": 512}
TOLERANCE = 1e-3
_CANDIDATES = 164
_MIN_AGREEMENT = 90
_CLEAR_FALL = 0.2  # a label that changes with less was nearly a tie

# What it takes for a CPU to use a precision unasked.
MATCH_VIDEOS = 50
_MATCH_AGREEMENT = 99
_MATCH_DIFFERENCE = 0.05  # a fifth of the range that `watch`'s thresholds are chosen from
_MATCH_CLASS_SHARE, _MATCH_CLASSES = 0.8, 25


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
    answers = track(reference.single_view().predict(candidates), "Choosing videos to check on", len(candidates))
    readable = {video: answer.label for video, answer in zip(candidates, answers, strict=True) if not answer.error}
    if not readable:
        raise UniteError("No video could be read to check the export. Name some target videos with `--videos`.")
    return spread_over_classes(list(readable), list(readable.values()))


@dataclass(frozen=True)
class Trial:
    """For each of some videos, its most diverse views and the FP32 model's answers to them."""

    views: Sequence[Pixels]
    expected: Sequence[np.ndarray]
    classes: list[str]

    @classmethod
    def of(cls, reference: Classifier, videos: Sequence[Video], settle_ties: bool = False) -> "Trial":
        """With `settle_ties`, a video gets fewer views if its label is clear, and otherwise all, as in `predict`."""
        order = diverse_order(reference.manifest.sampling)
        first = _VIEWS_BEFORE_SETTLING if settle_ties else _CHECK_VIEWS

        def answer(video: Video) -> tuple[Pixels, np.ndarray] | None:
            try:
                views = reference.open(video)
                pixels = views.cut(order[:first])
                expected = reference.run(pixels)
                runner_up, best = np.sort(reference.manifest.probabilities(expected).mean(axis=0))[-2:]
                if settle_ties and best - runner_up < _CLEAR_FALL and order[first:]:
                    pixels = views.cut(order)
                    expected = np.concatenate([expected, reference.run(pixels[first:])])
            except VideoError:
                return None
            return pixels, expected

        answers = map_ahead(answer, videos, reference.threads(first))
        views, expected = zip(*filter(None, track(answers, "FP32's answers", len(videos))), strict=True)
        return cls(views, expected, reference.manifest.classes)

    def check(self, exported: Backend) -> ExportCheck:
        """Raises if the export is broken."""
        views = np.concatenate(self.views)
        exported(views[:1])
        started = time.perf_counter()
        answers = Batcher(exported)(views)
        speed = len(views) / (time.perf_counter() - started)
        by_video = np.split(answers, np.cumsum([len(each) for each in self.views])[:-1])
        actual = np.array([each.mean(axis=0) for each in by_video])
        expected = np.array([each.mean(axis=0) for each in self.expected])
        labels = expected[:, : len(self.classes)].argmax(axis=1)
        agrees = actual[:, : len(self.classes)].argmax(axis=1) == labels
        check = ExportCheck(
            videos=len(labels),
            classes=len(set(labels)),
            max_difference=np.abs(np.concatenate(self.expected) - answers).max(),
            video_difference=np.quantile(np.abs(expected - actual).max(axis=1), 0.95),
            top1_agreement=100 * agrees.mean(),
            class_agreement={self.classes[label]: 100 * agrees[labels == label].mean() for label in np.unique(labels)},
            views_per_second=speed,
            device=exported.device,
        )
        fall = (expected - actual)[np.arange(len(labels)), labels]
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


def mismatch(check: ExportCheck, classes: int) -> str | None:
    """Why this precision may not stand in for FP32 unasked, if it may not."""
    needed = min(math.ceil(_MATCH_CLASS_SHARE * classes), _MATCH_CLASSES)
    if check.videos < MATCH_VIDEOS or check.classes < needed:
        return f"that takes a check on {MATCH_VIDEOS} videos in {needed} classes"
    if check.top1_agreement < _MATCH_AGREEMENT:
        return f"that takes {_MATCH_AGREEMENT}% of FP32's labels"
    if check.video_difference is None or check.video_difference > _MATCH_DIFFERENCE:
        return f"more than one video in twenty has a probability off by over {_MATCH_DIFFERENCE}"
    return None
