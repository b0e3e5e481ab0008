"""What the networks make of whole sets of videos. Each result is computed once and kept with the run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from unite_sdk.data.loader import Loader
from unite_sdk.errors import UniteError
from unite_sdk.models.build import Networks
from unite_sdk.models.encoder import narrow_weights
from unite_sdk.models.storage import load_tensors, save_tensors
from unite_sdk.models.student import Student
from unite_sdk.models.teacher import Teacher
from unite_sdk.stages.domains import Domains
from unite_sdk.training import team
from unite_sdk.training.device import arithmetic, autocast
from unite_sdk.training.snapshots import Snapshots


@dataclass(frozen=True)
class TeacherScores:
    """On clean views, which never change."""

    probabilities: Tensor
    embeddings: Tensor
    attention: Tensor


@dataclass(frozen=True)
class StudentScores:
    """Of the student at one moment, on the target and on the held-out source."""

    probabilities: Tensor
    features: Tensor
    held_out_correct: Tensor


class Scorer:
    def __init__(self, snapshots: Snapshots, networks: Networks, domains: Domains) -> None:
        self._snapshots, self._networks, self._domains = snapshots, networks, domains

    @cached_property
    def teacher(self) -> TeacherScores:
        return TeacherScores(
            **self._kept("teacher", lambda: score_teacher(self._networks.labeller, self._domains.target, "target"))
        )

    def student(self, moment: str) -> StudentScores:
        """Of the weights that were saved at `moment`."""
        return StudentScores(**self._kept(moment, lambda: self._score_student(moment)))

    def student_at(self, moment: str) -> Student:
        """A network of its own, so that the one in training stays as it is."""
        if not self._snapshots.has(moment):
            raise UniteError(
                f"{self._snapshots.path(moment)} is missing. To train that stage again, delete the files beside it "
                "whose names start with `selftrain`, and repeat the command."
            )
        student = Student(self._networks.student.shape, len(self._domains.classes))
        return student.start_from(load_tensors(self._snapshots.path(moment))).to(self._domains.target.device)

    def _score_student(self, moment: str) -> StudentScores:
        student, domains = self.student_at(moment), self._domains
        narrow_weights(student, arithmetic(domains.target.device))
        on_target = score_student(student, domains.target, "Student on the target")
        correct = torch.zeros(0, dtype=torch.bool)
        if domains.held_out.videos:
            probabilities, _ = score_student(student, domains.held_out, "Student on held-out source")
            correct = probabilities.argmax(dim=1) == torch.from_numpy(domains.held_out_labels)
        return StudentScores(*on_target, correct)

    def _kept(self, name: str, score: Callable[[], object]) -> dict[str, Tensor]:
        path = self._snapshots.path(f"{name}.scores")
        if not self._snapshots.has(f"{name}.scores"):
            scores = vars(score())
            team.from_lead(lambda: save_tensors(path, scores))
        return team.from_lead(lambda: load_tensors(path))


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
def score_teacher(teacher: Teacher, loader: Loader, domain: str) -> TeacherScores:
    with autocast(loader.device):
        parts = [teacher.zero_shot(batch.clips()) for batch in loader.sweep(f"Teacher on the {domain}", teacher.size)]
    return TeacherScores(*_columns(parts))


def _columns(parts: Sequence[tuple[Tensor, ...]]) -> list[Tensor]:
    """Every process's batches, joined in order."""
    mine = [[torch.cat(column).cpu() for column in zip(*parts, strict=True)]] if parts else []
    return [torch.cat(column) for column in zip(*team.joined_parts(mine), strict=True)]
