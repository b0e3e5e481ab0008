"""The target clips that a finished model is least sure of, with `unite predict`'s answers."""

from dataclasses import replace
from typing import Any

from unite_sdk.common.progress import say
from unite_sdk.errors import UniteError
from unite_sdk.methods.unite.report import pictures
from unite_sdk.methods.unite.report.finished import Finished
from unite_sdk.video.identity import Video
from unite_sdk.video.workers import map_ahead

_CLIPS = 6
_QUICK_CLIPS = 3  # a quick run has only the FP32 graph, which takes seconds a clip on a CPU


def least_certain(finished: Finished, kept: str) -> tuple[list[dict[str, Any]], list[str]]:
    """Their answers and their pictures. The run's own scores only choose them: those are of fewer views."""
    data = finished.job.data
    listed = {*data.listing.target, *data.listing.given}
    order = finished.job.scorer.student(kept).probabilities.amax(dim=1).argsort().tolist()
    ranked = (data.target[index].video for index in order if not data.idle[index])
    # `predict` is given a whole clip, and finds its own crops.
    whole = (absolute(video if video in listed else replace(video, box=None)) for video in ranked)
    videos = list(dict.fromkeys(whole))[: _CLIPS if finished.job.config.stages else _QUICK_CLIPS]
    try:
        answers = zip(finished.classifier.predict(videos), videos, strict=True)
        shown = sorted((pair for pair in answers if not pair[0].error), key=lambda pair: pair[0].confidence)
        sheets = list(map_ahead(lambda pair: pictures.contact_sheet(pair[1]), shown))
    except UniteError as error:  # the model is done, so the run must still get its report
        say(f"The report will show no clips: {error}")
        return [], []
    return [answer.to_dict() for answer, _ in shown], sheets


def absolute(video: Video) -> Video:
    """A report is read far from the folder that the run was started in."""
    return replace(video, path=video.path.absolute())
