"""What the networks make of the target. Each result is computed once and kept with the run.

Shapes: N videos, V views of each, C classes, E embedding channels, F features.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from unite_sdk.data.loader import Loader
from unite_sdk.errors import UniteError
from unite_sdk.methods.unite.networks import Networks
from unite_sdk.methods.unite.stages.domains import Domains
from unite_sdk.methods.unite.stages.features import FrozenFeatures, over_videos
from unite_sdk.models.families.clip import CLIP_LOGIT_SCALE
from unite_sdk.models.student import Student
from unite_sdk.models.teacher import ZeroShot
from unite_sdk.models.vit import narrow_weights
from unite_sdk.training import distributed
from unite_sdk.training.checkpoints import Checkpoints
from unite_sdk.training.device import arithmetic
from unite_sdk.training.storage import load_tensors, save_tensors

_TEACHER_VIDEOS_PER_CLASS = 16
_UNKNOWN_TRUST = 0.3


@dataclass(frozen=True)
class TeacherScores:
    probabilities: Tensor
    embeddings: Tensor
    attention: Tensor | None = None
    """On the first view. None if the teacher never ran, because the frozen student spoke for it."""


@dataclass(frozen=True)
class TeacherSkill:
    """On labelled source videos."""

    source_accuracy: float | None
    trust: float


@dataclass(frozen=True)
class StudentScores:
    """Of one checkpoint, on the target and on the held-out source. Each is a mean over views."""

    probabilities: Tensor
    features: Tensor
    held_out_correct: Tensor


class Scorer:
    def __init__(self, checkpoints: Checkpoints, networks: Networks, domains: Domains) -> None:
        self._checkpoints, self._networks, self._domains = checkpoints, networks, domains

    @cached_property
    def teacher(self) -> TeacherScores:
        return self._teacher_on(self._domains.target, "target")

    @cached_property
    def teacher_skill(self) -> TeacherSkill:
        if (start := self._networks.start) and not self._domains.source.videos:
            trust = start.manifest.teacher_trust
            return TeacherSkill(None, _UNKNOWN_TRUST if trust is None else trust)
        sample, labels = self._domains.source_sample(_TEACHER_VIDEOS_PER_CLASS)
        logits = self._zero_shot_logits(self._teacher_on(sample, "source").embeddings)
        return TeacherSkill(100 * (logits.argmax(dim=1) == labels).float().mean().item(), teacher_trust(logits, labels))

    def student(self, checkpoint: str) -> StudentScores:
        """Computed from the saved weights on first use."""
        return StudentScores(**self._kept(checkpoint, lambda: self._score_student(checkpoint)))

    def student_at(self, checkpoint: str) -> Student:
        """A network of its own, so that the one in training stays as it is. `start` is the model of `--from`."""
        if checkpoint == "start" and (start := self._networks.start):
            return start.student(len(self._domains.classes)).to(self._domains.target.device)
        if not self._checkpoints.has(checkpoint):
            raise UniteError(
                f"{self._checkpoints.path(checkpoint)} is missing. To train that stage again, "
                "delete the files beside it whose names start with `selftrain`, and repeat the command."
            )
        in_training = self._networks.student
        student = type(in_training)(in_training.architecture, len(self._domains.classes))
        return student.start_from(load_tensors(self._checkpoints.path(checkpoint))).to(self._domains.target.device)

    def answers(self, checkpoint: str, loader: Loader, title: str) -> tuple[Tensor, Tensor]:
        """The checkpoint's probabilities `[N, C]` and features `[N, F]` on any videos."""
        student = self.student_at(checkpoint)
        if checkpoint in ("quick", "start"):
            return score_cached(student, loader, title, self._networks.frozen)
        if loader is self._domains.target:  # a run that starts from this model then finds its features
            return score_cached(student, loader, title)
        narrow_weights(student, arithmetic(loader.device))
        return score_student(student, loader, title)

    def _score_student(self, checkpoint: str) -> StudentScores:
        domains = self._domains
        on_target = self.answers(checkpoint, domains.target, "Student on the target")
        correct = torch.zeros(0, dtype=torch.bool)
        if domains.held_out.videos:
            probabilities, _ = self.answers(checkpoint, domains.held_out, "Student on held-out source")
            correct = probabilities.argmax(dim=1) == torch.from_numpy(domains.held_out_labels)
        return StudentScores(*on_target, correct)

    def _teacher_on(self, loader: Loader, domain: str) -> TeacherScores:
        networks, title = self._networks, f"Teacher on the {domain}"
        if (projection := networks.teachers_projection) is None:
            name = "teacher" if domain == "target" else f"teacher-{domain}"
            return TeacherScores(**self._kept(name, lambda: score_teacher(networks.labeller, loader, title)))
        mean_frames = networks.frozen(loader, title).mean(dim=1)[:, : projection.shape[1]]
        embeddings = F.normalize(mean_frames @ projection.T)
        return TeacherScores(self._zero_shot_logits(embeddings).softmax(dim=1), embeddings)

    def _zero_shot_logits(self, embeddings: Tensor) -> Tensor:
        return CLIP_LOGIT_SCALE * embeddings @ self._networks.labeller.class_embeddings.cpu().T

    def _kept(self, name: str, score: Callable[[], object]) -> dict[str, Tensor]:
        path = self._checkpoints.path(f"{name}.scores")
        if not self._checkpoints.has(f"{name}.scores"):
            scores = vars(score())
            distributed.from_rank_zero(lambda: save_tensors(path, scores))
        return distributed.from_rank_zero(lambda: load_tensors(path))


def score_student(student: Student, loader: Loader, title: str) -> tuple[Tensor, Tensor]:
    def answer(clips: Tensor) -> tuple[Tensor, Tensor]:
        features = student.features(clips)
        return student.classify(features, clips).softmax(dim=1), features

    probabilities, features = over_videos(answer, loader, title)
    return probabilities.mean(dim=1), features.mean(dim=1)


@torch.no_grad()
def score_cached(
    student: Student, loader: Loader, title: str, frozen: FrozenFeatures | None = None
) -> tuple[Tensor, Tensor]:
    """As `score_student`, through the frame cache where features are all that the head needs. It uses up `student`."""
    if not student.trend:
        narrow_weights(student, arithmetic(loader.device))
        return score_student(student, loader, title)
    features = (frozen or FrozenFeatures(student, loader.device))(loader, title)
    return student.cpu().classify(features).softmax(dim=2).mean(dim=1), features.mean(dim=1)


def score_teacher(labeller: ZeroShot, loader: Loader, title: str) -> TeacherScores:
    probabilities, embeddings, attention = over_videos(labeller, loader, title, labeller.teacher.size)
    return TeacherScores(probabilities.mean(dim=1), F.normalize(embeddings.mean(dim=1)), attention[:, 0])


def teacher_trust(logits: Tensor, labels: Tensor) -> float:
    """The factor on the teacher's logits, from 0 to 1, that best explains the labels.

    It is near 0 where the action does not show in a single frame.
    """
    factors = torch.linspace(0, 1, 21)
    return factors[torch.stack([F.cross_entropy(factor * logits, labels) for factor in factors]).argmin()].item()
