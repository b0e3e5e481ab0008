"""Compare an export with the PyTorch model on real videos. Noise would hide a broken graph."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from unite_sdk.errors import UniteError
from unite_sdk.progress import track
from unite_sdk.runtime.backends import Backend
from unite_sdk.runtime.manifest import ExportCheck
from unite_sdk.runtime.predictor import Classifier
from unite_sdk.video.identity import Video
from unite_sdk.video.sampling import even_positions
from unite_sdk.video.views import read_views
from unite_sdk.video.workers import map_ahead

CHECK_VIDEOS = 16
TOLERANCE = 1e-3
_CANDIDATES = 96


def spread_over_classes(videos: Sequence[Video], predicted: Sequence[object]) -> list[Video]:
    """One video of each predicted class, then a second of each, and so on."""
    seen: dict[object, int] = {}
    turns = []
    for label in predicted:
        seen[label] = seen.get(label, 0) + 1
        turns.append(seen[label])
    return [videos[index] for index in np.argsort(turns, kind="stable")[:CHECK_VIDEOS]]


def choose_videos(reference: Classifier, videos: Sequence[Video]) -> list[Video]:
    """Readable videos that cover the predicted classes, judged by one view of some candidates."""
    candidates = [videos[index] for index in even_positions(len(videos), _CANDIDATES)]
    glance = replace(reference, sampling=replace(reference.sampling, clips=1, crops=1))
    labels = {video: answer.label for video, answer in zip(candidates, glance.predict(candidates), strict=True)}
    readable = {video: label for video, label in labels.items() if label}
    if not readable:
        raise UniteError("No video could be read to check the export. Name some target videos with `--videos`.")
    return spread_over_classes(list(readable), list(readable.values()))


def check_export(reference: Classifier, exported: Backend, videos: Sequence[Video]) -> ExportCheck:
    pairs = []
    for views in track(
        map_ahead(partial(read_views, sampling=reference.sampling), videos),
        "Checking the export",
        len(videos),
    ):
        pairs.append((reference.backend(views[None])[0], exported(views[None])[0]))
    expected, actual = np.array(pairs).swapaxes(0, 1)
    difference = float(np.abs(expected - actual).max())
    if not difference <= TOLERANCE:
        fault = "some outputs are not numbers" if np.isnan(difference) else f"probabilities differ by {difference:.2g}"
        raise UniteError(
            f"The export failed its check against PyTorch on {len(videos)} videos: {fault}. "
            "It was discarded. The trained weights are intact and run with `--backend torch`."
        )
    return ExportCheck(
        videos=len(videos),
        classes=len(set(expected.argmax(axis=1))),
        max_difference=difference,
        top1_agreement=100 * float((expected.argmax(axis=1) == actual.argmax(axis=1)).mean()),
    )
