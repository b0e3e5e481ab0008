"""An earlier model as the start of a run, and what a model keeps so that it can be one."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from unite_sdk.common.files import StrPath
from unite_sdk.errors import UsageError
from unite_sdk.methods.unite.config import Config
from unite_sdk.models.families import FAMILIES
from unite_sdk.models.measures import Measure, split_measures
from unite_sdk.models.student import Student
from unite_sdk.models.vit import Architecture
from unite_sdk.runs.inputs import CONFIG, read_inputs
from unite_sdk.runs.overrides import read_settings
from unite_sdk.runtime.manifest import WEIGHTS, ModelFolder
from unite_sdk.training.storage import load_tensors, save_tensors

STATISTICS = "statistics.safetensors"
_FIXED = ("form", "frames", "size", "normalise_exposure", "motion", "trend")
_BY_CLASS = ("head.weight", "head.bias", "motion.out.weight")


@dataclass(frozen=True)
class Statistics:
    """Stand-ins for videos that may be gone: random features with each class's mean and spread."""

    source: Tensor
    """`[C, draws, F]`"""
    target: Tensor
    """`[draws, F]`"""

    def save(self, model: ModelFolder) -> None:
        save_tensors(model.path / STATISTICS, vars(self))
        model.record(STATISTICS)


class Start:
    def __init__(self, place: StrPath) -> None:
        self.model = ModelFolder.open(place)
        self.manifest = self.model.manifest
        if self.manifest.kind != "unite":
            raise UsageError(f"{place} is a {self.manifest.kind} model. This needs one that `unite adapt` made.")
        self.architecture = Architecture.model_validate(self.manifest.architecture)
        self._weights = self.model.verified(WEIGHTS)
        parent = self.model.path.resolve().parent
        self.inputs = read_inputs(parent)
        self.run = parent if self.inputs else None
        """None for a model folder that has been copied out of its run."""

    def place(self, name: str) -> Path | None:
        """The run's `target` or `negatives`, if they are still there."""
        place = self.inputs.get(name)
        is_stand_in = place == self.inputs.get("labels")  # as the target of a run that had only labels
        return Path(place) if place and not is_stand_in and Path(place).exists() else None

    def settings(self) -> dict[str, Any]:
        """What the model implies, for a user's settings to be laid over."""
        manifest = self.manifest
        settings = {f"student.{name}": getattr(self.architecture, name) for name in _FIXED}
        settings |= {"views.clips": manifest.sampling.clips, "views.crops": manifest.sampling.crops}
        settings |= {"footage.background": None if manifest.other_backgrounds else manifest.background}
        settings["prompts"] = {name: list(sentences) for name, sentences in manifest.prompts.items()}
        stored = read_settings(self.run / CONFIG) if self.run and (self.run / CONFIG).exists() else {}
        names = {
            "teacher": (manifest.teacher, stored.get("teacher")),
            "student.weights": (manifest.backbone, stored.get("student", {}).get("weights")),
        }
        for key, options in names.items():
            if self.architecture.trend and (usable := next(filter(_is_at_hand, options), None)):
                settings[key] = usable
        if self.architecture.form != "clip":
            settings["student.weights"] = self.manifest.files[WEIGHTS]  # it needs a name, and is never loaded by it
        return settings

    def require_fit(self, config: Config) -> None:
        for name in _FIXED:
            if (own := getattr(self.architecture, name)) != getattr(config.student, name):
                raise UsageError(f"The model in `--from` has student.{name} = {own}, which cannot be changed.")

    def grew_from(self, weights: str) -> bool:
        """Whether its features still lie among those of these pretrained weights."""
        return self.architecture.trend and public_name(weights) == (self.manifest.backbone or self.manifest.teacher)

    def student(self, classes: int) -> Student:
        """Classes beyond the model's own start as the mean of those, and so never win."""
        weights, _ = split_measures(load_tensors(self._weights), self.manifest.measures)
        for key in filter(weights.__contains__, _BY_CLASS):
            rows = weights[key]
            weights[key] = torch.cat([rows, rows.mean(dim=0, keepdim=True).repeat_interleave(classes - len(rows), 0)])
        return FAMILIES[self.architecture.form](self.architecture, classes).start_from(weights)

    @cached_property
    def measures(self) -> dict[str, Measure]:
        return split_measures(load_tensors(self._weights), self.manifest.measures)[1]

    @cached_property
    def statistics(self) -> Statistics | None:
        if STATISTICS not in self.manifest.files:
            return None
        return Statistics(**load_tensors(self.model.verified(STATISTICS)))


def public_name(weights: str) -> str:
    """Without this machine's folders."""
    return re.sub(r"^local-dir:.*[/\\](?=.)", "local-dir:", weights)


def _is_at_hand(name: str | None) -> bool:
    kind, _, place = (name or "").partition(":")
    return kind == "hf-hub" or (kind == "local-dir" and Path(place).is_absolute() and Path(place).is_dir())
