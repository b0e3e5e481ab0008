"""The paper's pseudo-label rules: Eq. 3 to 5 and Table 7.

Shapes: student and teacher are probabilities [B, C]; everything else is [B].
"""

from typing import NamedTuple

import torch
from torch import Tensor

from unite_sdk.methods.unite.config import PaperRule


class PseudoLabels(NamedTuple):
    classes: Tensor
    selected: Tensor
    """s of Eq. 4."""
    confidence: Tensor
    """q of Eq. 5."""

    def at(self, indices: Tensor) -> "PseudoLabels":
        return PseudoLabels(*(column[indices] for column in self))

    def pinned(self, given: Tensor, weight: float) -> "PseudoLabels":
        """With a person's labels, which are -1 where there is none."""
        is_given = given >= 0
        confidence = self.confidence.masked_fill(is_given, weight)
        return PseudoLabels(given.where(is_given, self.classes), self.selected | is_given, confidence)


def match_or_conf(student: Tensor, teacher: Tensor, gamma: float, consistent: Tensor | bool = True) -> PseudoLabels:
    """Eq. 3: the class that both name; failing that, the class of the only one that is confident."""
    student_confidence, student_class = student.max(dim=1)
    teacher_confidence, teacher_class = teacher.max(dim=1)
    only_student = (student_confidence > gamma) & (teacher_confidence <= gamma)
    only_teacher = (student_confidence <= gamma) & (teacher_confidence > gamma)
    match = student_class == teacher_class
    return PseudoLabels(
        classes=torch.where(only_teacher, teacher_class, student_class),
        selected=torch.where(match, match & consistent, only_student | only_teacher),
        confidence=student_confidence,
    )


def with_consistency(
    rule: PaperRule, student: Tensor, teacher: Tensor, consistent: Tensor, gamma: float, threshold: float
) -> PseudoLabels:
    """Table 7's other rules. `consistent` is whether every masked view keeps the student's class."""
    if rule == "match_and_cons_or_conf":
        return match_or_conf(student, teacher, gamma, consistent)
    confidence, classes = student.max(dim=1)
    confident = confidence > threshold
    selected = {
        "cons": consistent,
        "cons_or_conf": consistent | confident,
        "cons_and_conf": consistent & confident,
    }
    return PseudoLabels(classes, selected[rule], confidence)
