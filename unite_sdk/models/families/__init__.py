"""The families of weights that a student can start from, by the name in `student.form`."""

from unite_sdk.models.families.clip import ClipStudent
from unite_sdk.models.families.umt import UmtStudent
from unite_sdk.models.student import Student

FAMILIES: dict[str, type[Student]] = {"clip": ClipStudent, "umt": UmtStudent}
