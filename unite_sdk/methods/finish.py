"""How every run ends: a checked export, a verdict, and the report that marks it finished."""

import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from unite_sdk.common.files import write_text
from unite_sdk.common.progress import say
from unite_sdk.datasets.boxes import VideoBoxes
from unite_sdk.errors import UniteError
from unite_sdk.export.checks import spread_over_classes
from unite_sdk.export.graphs import GraphExporter
from unite_sdk.runs.inputs import REPORT
from unite_sdk.runtime.manifest import ModelFolder
from unite_sdk.video.identity import Video

_YARDSTICKS = {"source_only": "without adapting"}


def export_model(
    model: ModelFolder,
    target: Sequence[Video],
    predicted: Sequence[int],
    device: torch.device,
    source: Sequence[Video] = (),
    boxes: VideoBoxes | None = None,
    quick: bool = False,
) -> str | None:
    """Returns what went wrong, if anything did. The training is done, so the run must still get its report."""
    torch.cuda.empty_cache()  # ONNX Runtime needs the memory that training left reserved
    try:
        exporter = GraphExporter(model, spread_over_classes(target, predicted), str(device), True, boxes, source)
        if quick:
            exporter.export("fp32")
            say(f"`unite export {model.path.parent}` adds the faster precisions, and calibrates `--fast`.")
        else:
            exporter.export_defaults()
    except OSError:
        raise  # a report needs the disk too, and repeating the command resumes
    except Exception as error:
        reason = str(error) if isinstance(error, UniteError) else f"The export failed: {error!r}."
        return f"{reason} The weights run with `--backend torch`. To try again, use `unite export {model.path.parent}`."
    return None


def finish(out: Path, report: Mapping[str, Any]) -> None:
    write_text(out / REPORT, json.dumps(report, indent=2) + "\n")
    if report["export_error"]:
        raise UniteError(report["export_error"])


def verdict(top1: Mapping[str, float], videos: int) -> str:
    """In plain words, whether the run worked. `top1` has `adapted` and its yardsticks, or nothing."""
    if not top1:
        return (
            "Accuracy on the target is unverified, because no labelled target videos were given. "
            "Label a few dozen, chosen at random (`unite label --random`), and run `unite evaluate`."
        )
    adapted = top1["adapted"]
    margin = margin_of_error(adapted, videos)
    sentences = [f"The model gets {adapted:.1f}% of {videos} videos right, give or take {margin:.0f} points."]
    for name in filter(top1.__contains__, _YARDSTICKS):
        gain = adapted - top1[name]
        relation = "better than" if gain > margin else "worse than" if gain < -margin else "within that margin of"
        sentences.append(f"That is {relation} the {top1[name]:.1f}% {_YARDSTICKS[name]}.")
    return " ".join(sentences)


def margin_of_error(top1: float, videos: int) -> float:
    """Half of the 95% Agresti-Coull interval, which stays sensible near 0% and 100%."""
    share = (top1 / 100 * videos + 2) / (videos + 4)
    return 196 * math.sqrt(share * (1 - share) / (videos + 4))
