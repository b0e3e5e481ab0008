"""What the networks make of whole sets of videos. Each result is computed once and kept with the run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from unite_sdk.data.loader import Loader
from unite_sdk.errors import UniteError
from unite_sdk.methods.unite.networks import Networks
from unite_sdk.methods.unite.stages.domains import Domains
from unite_sdk.models.student import Student
from unite_sdk.models.teacher import ZeroShot
from unite_sdk.models.vit import narrow_weights
from unite_sdk.training import distributed
from unite_sdk.training.checkpoints import Checkpoints
from unite_sdk.training.device import arithmetic, autocast
from unite_sdk.training.storage import load_tensors, save_tensors


@dataclass(frozen=True)
class TeacherScores:
    """On clean views, which never change."""

    probabilities: Tensor
    embeddings: Tensor
    attention: Tensor


@dataclass(frozen=True)
class StudentScores:
    """Of one checkpoint, on the target and on the held-out source."""

    probabilities: Tensor
    features: Tensor
    held_out_correct: Tensor


class Scorer:
    def __init__(self, checkpoints: Checkpoints, networks: Networks, domains: Domains) -> None:
        self._checkpoints, self._networks, self._domains = checkpoints, networks, domains

    @cached_property
    def teacher(self) -> TeacherScores:
        return TeacherScores(
            **self._kept("teacher", lambda: score_teacher(self._networks.labeller, self._domains.target, "target"))
        )

    def student(self, checkpoint: str) -> StudentScores:
        """Computed from the saved weights on first use."""
        return StudentScores(**self._kept(checkpoint, lambda: self._score_student(checkpoint)))

    def student_at(self, checkpoint: str) -> Student:
        """A network of its own, so that the one in training stays as it is."""
        if not self._checkpoints.has(checkpoint):
            raise UniteError(
                f"{self._checkpoints.path(checkpoint)} is missing. To train that stage again, "
                "delete the files beside it whose names start with `selftrain`, and repeat the command."
            )
        in_training = self._networks.student
        student = type(in_training)(in_training.architecture, len(self._domains.classes))
        return student.start_from(load_tensors(self._checkpoints.path(checkpoint))).to(self._domains.target.device)

    def _score_student(self, checkpoint: str) -> StudentScores:
        student, domains = self.student_at(checkpoint), self._domains
        narrow_weights(student, arithmetic(domains.target.device))
        on_target = score_student(student, domains.target, "Student on the target")
        correct = torch.zeros(0, dtype=torch.bool)
        if domains.held_out.videos:
            probabilities, _ = score_student(student, domains.held_out, "Student on held-out source")
            correct = probabilities.argmax(dim=1) == torch.from_numpy(domains.held_out_labels)
        return StudentScores(*on_target, correct)

    def _kept(self, name: str, score: Callable[[], object]) -> dict[str, Tensor]:
        path = self._checkpoints.path(f"{name}.scores")
        if not self._checkpoints.has(f"{name}.scores"):
            scores = vars(score())
            distributed.from_rank_zero(lambda: save_tensors(path, scores))
        return distributed.from_rank_zero(lambda: load_tensors(path))


@torch.no_grad()
def score_student(student: Student, loader: Loader, title: str) -> tuple[Tensor, Tensor]:
    """Probabilities and features from one clean view of each video."""
    parts = []
    for batch in loader.sweep(title):
        clips = batch.clips()
        with autocast(loader.device):
            features = student.features(clips).float()
        parts.append((student.classify(features, clips).softmax(dim=1), features))
    probabilities, features = _columns(parts)
    return probabilities, features


@torch.no_grad()
def score_teacher(labeller: ZeroShot, loader: Loader, domain: str) -> TeacherScores:
    with autocast(loader.device):
        parts = [labeller(batch.clips()) for batch in loader.sweep(f"Teacher on the {domain}", labeller.teacher.size)]
    return TeacherScores(*_columns(parts))


def _columns(parts: Sequence[tuple[Tensor, ...]]) -> list[Tensor]:
    """Every process's batches, joined in order."""
    mine = [[torch.cat(column).cpu() for column in zip(*parts, strict=True)]] if parts else []
    return [torch.cat(column) for column in zip(*distributed.all_gather(mine), strict=True)]
