"""What a model makes of the clips that could be labelled."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from pydantic import TypeAdapter

from unite_sdk.common.files import write_text
from unite_sdk.common.progress import say
from unite_sdk.data.cache import FrameCache
from unite_sdk.datasets.discovery import find_videos
from unite_sdk.datasets.labels import canonical
from unite_sdk.errors import UniteError, UsageError
from unite_sdk.methods.run import Run
from unite_sdk.methods.unite.dataset import Dataset
from unite_sdk.methods.unite.listing import Listing
from unite_sdk.methods.unite.presets import resolve_config
from unite_sdk.methods.unite.stages.corrections import head_inputs
from unite_sdk.methods.unite.start import Start
from unite_sdk.runs.inputs import CHECKPOINTS
from unite_sdk.training.device import training_precision
from unite_sdk.training.storage import load_tensors
from unite_sdk.video.identity import Video

_CLIPS = "clips.json"
_VIDEOS = TypeAdapter(list[Video])
_Scores = tuple[list[Video], torch.Tensor, torch.Tensor]
"""Clips, their probabilities and their features."""


@dataclass(frozen=True)
class Survey:
    clips: list[Video]
    probabilities: np.ndarray
    rows: np.ndarray
    """Features, with the camera taken out."""

    @classmethod
    def of(cls, start: Start, videos: Path | None, device: torch.device) -> "Survey":
        """Of `videos`, or else of the run's target. Clips whose files are gone are left out."""
        stored = None if videos else _stored(start)
        clips, probabilities, features = stored or _scored(start, videos, device)
        here = [index for index, clip in enumerate(clips) if clip.path.exists()]
        rows, _ = head_inputs(start.student(len(start.manifest.classes)), features[here])
        return cls([clips[index] for index in here], probabilities[here].numpy(), rows.numpy())


def record_clips(run: Path, clips: Sequence[Video]) -> None:
    """The target's, in the order of the run's scores."""
    write_text(run / _CLIPS, json.dumps(_VIDEOS.dump_python(list(map(canonical, clips))), default=str))


def _stored(start: Start) -> _Scores | None:
    if not (start.run and start.model.path.resolve().name == "model" and (start.run / _CLIPS).exists()):
        return None
    path = start.run / CHECKPOINTS / f"{Run(start.run).report['kept']}.scores.safetensors"
    clips = _VIDEOS.validate_python(json.loads((start.run / _CLIPS).read_bytes()))
    if not (path.exists() and any(clip.path.exists() for clip in clips)):
        return None
    scores = load_tensors(path)
    return clips, scores["probabilities"], scores["features"]


def _scored(start: Start, videos: Path | None, device: torch.device) -> _Scores:
    # These bring torchvision, whose import takes longer than picking from stored scores does.
    from unite_sdk.methods.unite.stages.domains import Domains
    from unite_sdk.methods.unite.stages.scoring import score_cached

    if not (place := videos or start.place("target")):
        raise UsageError(f"The videos of {start.model.path} are not here. Name some after the model.")
    config = resolve_config("auto", device.type == "cuda", start.settings())
    listing = Listing.continuing(start, find_videos(place))
    with training_precision(config.precision):
        data = Dataset(listing, FrameCache(**config.cache.model_dump()), config)
        for error in data.unreadable.values():
            say(f"Unreadable: {error}")
        if not data.target:
            raise UniteError(f"{place} holds nothing that can be read and in which something moves.")
        loader = Domains.split(data, config, start.architecture, device).target
        student = start.student(len(start.manifest.classes)).to(device)
        probabilities, features = score_cached(student, loader, "Looking at the videos")
    return [canonical(cached.video) for cached in data.target], probabilities, features
