"""The one evaluation path: decode ahead on all cores, cut views, and run them in shared batches."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from unite_sdk.common.cores import CORES
from unite_sdk.common.progress import say, track
from unite_sdk.datasets.actions import head_slices
from unite_sdk.datasets.boxes import VideoBoxes
from unite_sdk.errors import UniteError, VideoError
from unite_sdk.runtime.backends import Backend
from unite_sdk.runtime.batching import Batcher
from unite_sdk.runtime.decision import decide
from unite_sdk.runtime.early_exit import UNCALIBRATED_LEAD, score_views
from unite_sdk.runtime.manifest import ACTION, Manifest
from unite_sdk.runtime.metrics import Evaluation, summarise
from unite_sdk.video.areas import Box
from unite_sdk.video.identity import Video
from unite_sdk.video.pixels import Pixels
from unite_sdk.video.views import Views
from unite_sdk.video.workers import map_ahead

Label = TypeVar("Label")


@dataclass(frozen=True)
class Prediction:
    """A video's class, or in `error` why it could not be read."""

    path: str | None
    label: str | None = None
    """None for a long recording in which nothing moves."""
    confidence: float = 0.0
    probabilities: dict[str, float] = field(default_factory=dict)
    views: int = 0
    error: str | None = None
    is_recording: bool = False
    """Whether the video was so much longer than the training clips that its busiest windows stood for it."""
    warning: str | None = None
    """What part of the video could not be read. The answer comes from the rest."""
    box: Box | None = None
    """The region that the answer is about. None for the whole picture."""
    none_of_these: bool = False
    """Whether the video seems to show none of the model's actions. `label` is then only the nearest class."""
    measures: dict[str, list[float]] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        if self.error:
            return {"path": self.path, "error": self.error}
        names = ["path", "label", "confidence", "probabilities", "views"]
        names += [name for name in ("warning", "box", "none_of_these") if getattr(self, name)]
        return {name: value for name, value in asdict(self).items() if name in names}


class Classifier:
    def __init__(self, backend: Backend, manifest: Manifest, boxes: VideoBoxes | None = None) -> None:
        self.manifest, self.run, self._boxes = manifest, Batcher(backend), boxes

    def single_view(self) -> "Classifier":
        """The same, but with one view a video."""
        one_view = replace(self.manifest.sampling, clips=1, crops=1)
        return Classifier(self.run.backend, self.manifest.model_copy(update={"sampling": one_view}), self._boxes)

    def open(self, video: Video | Pixels, threads: int = 1) -> Views:
        manifest = self.manifest
        return manifest.input.open(video, manifest.sampling, manifest.windowing, self._boxes, threads)

    def scores(self, views: Views, fast: bool, abandoned: threading.Event | None = None) -> tuple[np.ndarray, int]:
        """The mean of the views' scores, and how many views were computed."""
        lead = getattr(self.manifest.early_exit, "lead", UNCALIBRATED_LEAD) if fast else None
        rows, computed = score_views(views, partial(self.run, abandoned=abandoned), lead, len(self.manifest.classes))
        if not np.isfinite(rows).all():
            raise UniteError("The model's output is not a number. Train or export it again.")
        return rows.mean(axis=0), computed

    def classify(
        self, video: Video | Pixels, fast: bool, threads: int = 1, abandoned: threading.Event | None = None
    ) -> Prediction:
        """Safe to call from many threads, whose views then share batches."""
        classes = self.manifest.classes
        views, outputs, computed = self._surest_region(self.open(video, threads), fast, abandoned)
        scores = self.manifest.probabilities(outputs)
        label: str | None = classes[scores.argmax()]
        confidence = float(scores.max())
        if heads := self.manifest.heads:
            by_head = {head: scores[part] for head, part in head_slices(heads).items()}
            label = " ".join(heads[head][each.argmax()] for head, each in by_head.items())
            confidence = float(np.prod([each.max() for each in by_head.values()]))
        if views.is_idle:
            label, confidence = self.manifest.background, 0.0
        path = str(video) if isinstance(video, Video) else None
        probabilities = dict(zip(classes, scores.tolist(), strict=True))
        return Prediction(
            path,
            label,
            confidence,
            probabilities,
            computed,
            is_recording=views.is_recording,
            warning=views.warning,
            box=views.box,
            none_of_these=ACTION in self.manifest.measures and not decide(outputs, self.manifest).label,
            measures={name: values.tolist() for name, values in self.manifest.measured(outputs).items()},
        )

    def _surest_region(
        self, busiest: Views, fast: bool, abandoned: threading.Event | None
    ) -> tuple[Views, np.ndarray, int]:
        """The region that most surely shows an action, its scores, and how many views were computed in all."""
        results = {busiest: self.scores(busiest, fast, abandoned)}
        results |= {other: self.scores(other, fast, abandoned) for other in busiest.others}
        decisions = {views: decide(scores, self.manifest) for views, (scores, _) in results.items()}
        actions = [views for views in results if decisions[views].label]
        surest = max(actions, key=lambda views: decisions[views].confidence, default=busiest)
        return surest, results[surest][0], sum(computed for _, computed in results.values())

    def threads(self, views_each: int) -> int:
        """Enough videos in flight to keep every core decoding and every batch full."""
        return CORES + -(-self.run.backend.concurrency * self.run.backend.batch // views_each)

    def predict(self, videos: Iterable[Video | Pixels | VideoError], fast: bool = False) -> Iterator[Prediction]:
        abandoned = threading.Event()
        decoder_threads = CORES if isinstance(videos, Sequence) and len(videos) == 1 else 1

        def answer(video: Video | Pixels | VideoError) -> Prediction:
            try:
                if isinstance(video, VideoError):
                    raise video
                return self.classify(video, fast, decoder_threads, abandoned)
            except VideoError as error:
                return Prediction(error.video, error=error.reason)

        views_each = 2 if fast else len(self.manifest.sampling.grid())
        try:
            yield from map_ahead(answer, videos, self.threads(views_each))
        finally:
            abandoned.set()

    def evaluate(
        self, videos: Sequence[Video], labels: Sequence[int], fast: bool = False, title: str = "Evaluating"
    ) -> Evaluation:
        probabilities, truth, mean_views = self.labelled_scores(videos, labels, fast, title)
        return summarise(probabilities, truth, self.manifest.classes, len(videos) - len(truth), mean_views)

    def labelled_scores(
        self, videos: Sequence[Video], labels: Sequence[Label], fast: bool = False, title: str = "Evaluating"
    ) -> tuple[np.ndarray, list[Label], float]:
        """The readable videos' probabilities, their labels, and the mean number of views."""
        rows, truth, views = [], [], 0
        for prediction, label in zip(track(self.predict(videos, fast), title, len(videos)), labels, strict=True):
            if prediction.error:
                say(f"Not scored: {prediction.path}: {prediction.error}")
            else:
                if prediction.warning:
                    say(f"Partly read: {prediction.path}: {prediction.warning}")
                rows.append(np.fromiter(prediction.probabilities.values(), np.float32))
                truth.append(label)
                views += prediction.views
        if not rows:
            raise UniteError(f"None of the {len(videos)} labelled videos could be read.")
        return np.array(rows), truth, views / len(rows)
