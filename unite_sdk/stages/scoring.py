"""What the networks make of whole sets of videos. Each result is computed once and kept with the run."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from unite_sdk.data.loader import Loader
from unite_sdk.models.build import Networks
from unite_sdk.models.storage import load_tensors, save_tensors
from unite_sdk.models.student import Student
from unite_sdk.models.teacher import Teacher
from unite_sdk.stages.domains import Domains
from unite_sdk.training.device import autocast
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
        self._folder, self._snapshots, self._networks, self._domains = (
            snapshots.folder,
            snapshots,
            networks,
            domains,
        )

    @cached_property
    def teacher(self) -> TeacherScores:
        path = self._folder / "teacher.scores.safetensors"
        if not path.exists():
            save_tensors(path, vars(score_teacher(self._networks.labeller, self._domains.target, "target")))
        return TeacherScores(**load_tensors(path))

    def student(self, moment: str) -> StudentScores:
        """The scores kept for `moment`. The first call scores the student as it is now, and keeps its weights."""
        path, student = self._folder / f"{moment}.scores.safetensors", self._networks.student
        if not path.exists():
            on_target = score_student(student, self._domains.target, "Student on the target")
            correct = torch.zeros(0, dtype=torch.bool)
            if self._domains.held_out.videos:
                probabilities, _ = score_student(student, self._domains.held_out, "Student on held-out source")
                correct = probabilities.argmax(dim=1) == torch.from_numpy(self._domains.held_out_labels)
            if not self._snapshots.has(moment):
                self._snapshots.save(moment)
            save_tensors(path, vars(StudentScores(*on_target, correct)))
        return StudentScores(**load_tensors(path))


@torch.no_grad()
def score_student(student: Student, loader: Loader, title: str) -> tuple[Tensor, Tensor]:
    """Probabilities and features from one clean view of each video."""
    probabilities, features = [], []
    for batch in loader.sweep(title):
        clips = batch.clips()
        with autocast(loader.device):
            features.append(student.features(clips).float())
        probabilities.append(student.classify(features[-1], clips).softmax(dim=1))
    return torch.cat(probabilities).cpu(), torch.cat(features).cpu()


@torch.no_grad()
def score_teacher(teacher: Teacher, loader: Loader, domain: str) -> TeacherScores:
    with autocast(loader.device):
        parts = [teacher.zero_shot(batch.clips()) for batch in loader.sweep(f"Teacher on the {domain}", teacher.size)]
    return TeacherScores(*(torch.cat(column).cpu() for column in zip(*parts, strict=True)))
