"""Classify videos with a trained model."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import overload

import numpy as np

from unite_sdk.common.files import StrPath
from unite_sdk.common.progress import say
from unite_sdk.datasets.actions import action_indices, find_actions
from unite_sdk.datasets.boxes import read_video_boxes
from unite_sdk.datasets.classes import class_indices
from unite_sdk.datasets.discovery import find_videos
from unite_sdk.datasets.labels import find_scored
from unite_sdk.errors import UniteError, UsageError, VideoError
from unite_sdk.runtime.alerts.settings import OutletSettings
from unite_sdk.runtime.backends import open_backend
from unite_sdk.runtime.classifier import Classifier, Prediction
from unite_sdk.runtime.comparison import Comparison, compare
from unite_sdk.runtime.drift import Drift, FolderDrift
from unite_sdk.runtime.manifest import ModelFolder
from unite_sdk.runtime.metrics import ActionEvaluation, Evaluation, summarise_actions
from unite_sdk.runtime.probes import probe
from unite_sdk.runtime.watching.calibration import Tradeoff, calibrate
from unite_sdk.runtime.watching.events import EventEvaluation, collect, read_events, score_events
from unite_sdk.runtime.watching.false_alarms import FalseAlarms, count_false_alarms
from unite_sdk.runtime.watching.sources import Sources
from unite_sdk.runtime.watching.watcher import Watch, watch
from unite_sdk.video.identity import Video
from unite_sdk.video.pixels import Pixels
from unite_sdk.video.workers import start_helper

Input = StrPath | Pixels


class Predictor:
    """`model` is a run folder or its `model/` folder. The other arguments are those of `unite predict`."""

    def __init__(
        self,
        model: StrPath,
        backend: str = "auto",
        device: str = "auto",
        *,
        precision: str = "auto",
        fast: bool = False,
        boxes: StrPath | None = None,
        frames: StrPath | None = None,
    ) -> None:
        folder = ModelFolder.open(model)
        self.manifest, self.classes, self.fast = folder.manifest, folder.manifest.classes, fast
        self.manifest.input.require(has_boxes=bool(boxes))
        self._folder = folder
        self._frames = frames
        start_helper()
        engine = open_backend(folder, backend, device, precision)
        self.backend, self.device, self.precision = engine.name, engine.device, engine.precision
        self.classifier = Classifier(engine, self.manifest, read_video_boxes(Path(boxes)) if boxes else None)

    def __str__(self) -> str:
        return f"{self.backend} on {self.device} in {self.precision}"

    def warm_up(self) -> None:
        """Do now what would slow the first answers, and what only a long job repays."""
        self.classifier.run.backend.tune()
        probe(self.classifier.run.backend, self.manifest)

    @overload
    def predict(self, videos: Input, fast: bool | None = None) -> Prediction: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, videos: Iterable[Input], fast: bool | None = None) -> list[Prediction]: ...
    def predict(self, videos: Input | Iterable[Input], fast: bool | None = None) -> Prediction | list[Prediction]:
        """One video or uint8 RGB array `[frames, height, width, 3]` gives one answer, or raises `VideoError`.

        A folder, a list file or several inputs give a list with an answer per video, in order.
        """
        if not isinstance(videos, str | PathLike | np.ndarray):
            return list(self.stream(videos, fast))
        if isinstance(videos, np.ndarray):
            return self.classifier.classify(videos, self._is_fast(fast))
        found = self._find(videos)
        predictions = list(self.classifier.predict(found, self._is_fast(fast)))
        if found != [Video(Path(videos).expanduser())]:
            return predictions
        (prediction,) = predictions
        if prediction.error:
            raise VideoError(prediction.path, prediction.error)
        return prediction

    def stream(self, videos: Input | Iterable[Input], fast: bool | None = None) -> Iterator[Prediction]:
        """As `predict`, but always an answer per video, each as soon as it is ready."""
        if isinstance(videos, str | PathLike | np.ndarray):
            videos = [videos]
        is_one = isinstance(videos, Sequence) and len(videos) == 1
        found = self._expand(next(iter(videos))) if is_one else chain.from_iterable(map(self._expand, videos))
        return self.classifier.predict(found, self._is_fast(fast))

    def views(self, video: Input) -> Pixels:
        """What the graph is given for this video: uint8 `[views, frames, size, size, channels]`."""
        return self.classifier.open(video if isinstance(video, np.ndarray) else Video(Path(video))).whole()

    def evaluate(self, labelled: StrPath, fast: bool | None = None) -> Evaluation | ActionEvaluation:
        """Score a folder of class folders, or a list file."""
        if not self.manifest.heads:
            videos, names = find_scored(labelled, self.classes, self.manifest.background)
            labels = class_indices(names, self.classes, self.manifest.class_aliases)
            return self.classifier.evaluate(videos, labels, self._is_fast(fast))
        actions = find_actions(labelled, labelled=True, frames=self._frames)
        pairs = action_indices(actions, self.manifest.heads, self.manifest.class_aliases)
        scores, truth, _ = self.classifier.labelled_scores(actions.videos, list(pairs))
        return summarise_actions(scores, np.array(truth), self.manifest.heads, len(pairs) - len(truth))

    def compare(self, labelled: StrPath, against: "Predictor", fast: bool | None = None) -> Comparison:
        """Score this model and another on the same clips."""
        if self.manifest.heads or against.manifest.heads:
            raise UsageError("Models with verbs and nouns cannot be compared. Run `unite evaluate` on each.")
        videos, names = find_scored(labelled, self.classes, self.manifest.background)
        pair = [(each._folder, each.classifier) for each in (self, against)]
        return compare(pair, videos, names, self._is_fast(fast))

    def drift(self, answers: Iterable[Prediction]) -> list[Drift]:
        """The folders among this model's `answers` that do not look like what it was adapted to."""
        return FolderDrift(self.manifest, answers).found()

    def watch(
        self,
        sources: Sources = (),
        window: float | None = None,
        fast: bool | None = None,
        *,
        site: StrPath | None = None,
        webhook: str | None = None,
        mqtt: str | None = None,
        snapshots: StrPath | None = None,
        snapshots_mb: float = OutletSettings.snapshots_mb,
        metrics_port: int | None = None,
        metrics_host: str = OutletSettings.metrics_host,
        api_key: str | None = None,
        ca_file: StrPath | None = None,
    ) -> Watch:
        """Actions over time in files, streams or cameras, which a mapping names. The rest are `unite watch`'s flags."""
        settings = OutletSettings(webhook, mqtt, snapshots, snapshots_mb, metrics_port, metrics_host, api_key, ca_file)
        return watch(self.classifier, sources, window, self._is_fast(fast), site, settings)

    def evaluate_events(
        self, events: StrPath, window: float | None = None, fast: bool | None = None
    ) -> EventEvaluation:
        """Watch whole recordings, and score against a `path,start,end,label` list of all that happens in them."""
        videos, truth = read_events(events, self.manifest)
        if all(video.start is None and video.end is None for video in videos):
            raise UniteError(f"{events} has no times. Events need a list with `path,start,end,label` columns.")
        segments = collect(self.watch({str(video.path): video.path for video in videos}, window, fast), truth)
        failed = {segment.source: segment.error for segment in segments if segment.error}
        for source, reason in failed.items():
            say(f"Not scored: {source}: {reason}")
        if not (readable := [segment for segment in segments if segment.source not in failed]):
            raise UniteError(f"None of the recordings in {events} could be read.")
        return score_events(truth, readable, self.manifest.actions, len(failed))

    def false_alarms(self, negatives: StrPath, window: float | None = None, fast: bool | None = None) -> FalseAlarms:
        """Watch footage in which none of the actions happens, and count what is reported."""
        return count_false_alarms(self.classifier, find_videos(negatives), window, self._is_fast(fast))

    def calibrate(
        self,
        negatives: StrPath,
        events: StrPath | None = None,
        max_false_alarms: float = 1,
        window: float | None = None,
        fast: bool | None = None,
    ) -> Tradeoff:
        """Store in the model the thresholds that give at most `max_false_alarms` an hour on the `negatives`."""
        is_fast = self._is_fast(fast)
        return calibrate(self._folder, self.classifier, negatives, events, max_false_alarms, window, is_fast)

    def _is_fast(self, asked: bool | None) -> bool:
        return self.fast if asked is None else asked

    def _find(self, place: StrPath) -> list[Video]:
        return find_actions(place, labelled=False, frames=self._frames).videos

    def _expand(self, given: Input) -> Sequence[Video | Pixels | VideoError]:
        """A missing or empty place becomes that input's answer, so that the other inputs still get theirs."""
        if isinstance(given, np.ndarray):
            return [given]
        try:
            return self._find(given)
        except UniteError as error:
            return [VideoError(given, str(error).removeprefix(f"{given} "))]
