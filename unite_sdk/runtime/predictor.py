"""Classify videos with a trained model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, overload

import numpy as np

from unite_sdk.errors import UniteError, VideoError
from unite_sdk.progress import say, track
from unite_sdk.runtime.backends import Backend, open_backend
from unite_sdk.runtime.manifest import ModelFolder
from unite_sdk.runtime.metrics import Evaluation, summarise
from unite_sdk.video.classes import class_indices
from unite_sdk.video.discovery import StrPath, find_labelled, find_videos
from unite_sdk.video.identity import Video
from unite_sdk.video.pixels import Pixels
from unite_sdk.video.views import Sampling, read_views
from unite_sdk.video.workers import map_ahead

Input = StrPath | Pixels


@dataclass(frozen=True)
class Prediction:
    """A video's class, or in `error` why it could not be read."""

    path: str | None
    label: str | None = None
    confidence: float = 0.0
    probabilities: dict[str, float] = field(default_factory=dict)
    views: int = 0
    error: str | None = None

    def to_dict(self) -> dict[str, Any]:
        if self.error:
            return {"path": self.path, "error": self.error}
        return {key: value for key, value in asdict(self).items() if key != "error"}


class Predictor:
    """`model` is a run folder or its `model/` folder. `backend` is `auto`, `onnx` or `torch`."""

    def __init__(self, model: StrPath, backend: str = "auto", device: str = "auto") -> None:
        folder = ModelFolder.open(model)
        self.manifest = folder.manifest
        self.classes = folder.manifest.classes
        self.backend, engine = open_backend(folder, backend, device)
        self.device = engine.device
        self._classifier = Classifier(engine, self.manifest.sampling, self.classes)

    @overload
    def predict(self, videos: Input) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, videos: Iterable[Input]) -> list[Prediction]: ...
    def predict(self, videos: Input | Iterable[Input]) -> Prediction | list[Prediction]:
        """One video or uint8 RGB array `[frames, height, width, 3]` gives one answer, or raises `VideoError`.

        A folder, a list file or several inputs give a list with an answer per video, in order.
        """
        if not isinstance(videos, str | PathLike | np.ndarray):
            return list(self.stream(videos))
        if isinstance(videos, np.ndarray):
            return next(self._classifier.predict([videos]))
        found = find_videos(videos)
        predictions = list(self._classifier.predict(found))
        if found != [Video(Path(videos).expanduser())]:
            return predictions
        (prediction,) = predictions
        if prediction.error:
            raise VideoError(prediction.path, prediction.error)
        return prediction

    def stream(self, videos: Iterable[Input]) -> Iterator[Prediction]:
        """As `predict` on several inputs, but each answer comes as soon as it is ready."""
        return self._classifier.predict(video for given in videos for video in _expand(given))

    def views(self, video: Input) -> Pixels:
        """What the graph is given for this video: uint8 `[views, frames, size, size, 3]`."""
        return read_views(video if isinstance(video, np.ndarray) else Video(Path(video)), self.manifest.sampling)

    def evaluate(self, labelled: StrPath) -> Evaluation:
        """Score a folder of class folders, or a list file."""
        videos, names = find_labelled(labelled)
        return self._classifier.evaluate(videos, class_indices(names, self.classes, self.manifest.class_aliases))


@dataclass(frozen=True)
class Classifier:
    """The one evaluation path: decode ahead on all cores, cut views, run a back end."""

    backend: Backend
    sampling: Sampling
    classes: Sequence[str]

    def predict(self, videos: Iterable[Video | Pixels | VideoError]) -> Iterator[Prediction]:
        for path, views in map_ahead(self._read, videos):
            if isinstance(views, VideoError):
                yield Prediction(path, error=views.reason)
                continue
            scores = self.backend(views[None])[0]
            if not np.isfinite(scores).all():
                raise UniteError(f"The model's output for {path} is not a number. Train or export it again.")
            probabilities = dict(zip(self.classes, scores.tolist(), strict=True))
            yield Prediction(path, self.classes[scores.argmax()], float(scores.max()), probabilities, len(views))

    def evaluate(self, videos: Sequence[Video], labels: Sequence[int], title: str = "Evaluating") -> Evaluation:
        rows, truth, views = [], [], 0
        for prediction, label in zip(track(self.predict(videos), title, len(videos)), labels, strict=True):
            if prediction.error:
                say(f"Not scored: {prediction.path}: {prediction.error}")
            else:
                rows.append(list(prediction.probabilities.values()))
                truth.append(label)
                views += prediction.views
        if not rows:
            raise UniteError(f"None of the {len(videos)} labelled videos could be read.")
        return summarise(np.array(rows), truth, self.classes, len(videos) - len(rows), views / len(rows))

    def _read(self, video: Video | Pixels | VideoError) -> tuple[str | None, Pixels | VideoError]:
        if isinstance(video, VideoError):
            return video.video, video
        path = str(video) if isinstance(video, Video) else None
        try:
            return path, read_views(video, self.sampling)
        except VideoError as error:
            return path, error


def _expand(given: Input) -> Sequence[Video | Pixels | VideoError]:
    """A missing or empty place becomes that input's answer, so that the other inputs still get theirs."""
    if isinstance(given, np.ndarray):
        return [given]
    try:
        return find_videos(given)
    except UniteError as error:
        return [VideoError(given, str(error).removeprefix(f"{given} "))]
