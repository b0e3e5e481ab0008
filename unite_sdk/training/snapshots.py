"""The student's weights at named moments: the ends of stages, and the candidates for the final model."""

from dataclasses import dataclass
from pathlib import Path

from unite_sdk.models.storage import load_tensors, save_tensors
from unite_sdk.models.student import Student


@dataclass(frozen=True)
class Snapshots:
    folder: Path
    student: Student

    def path(self, moment: str) -> Path:
        return self.folder / f"{moment}.safetensors"

    def has(self, moment: str) -> bool:
        return self.path(moment).exists()

    def save(self, moment: str) -> None:
        save_tensors(self.path(moment), self.student.state_dict())

    def load(self, moment: str) -> None:
        self.student.load_state_dict(load_tensors(self.path(moment)))

    def discard_except(self, moment: str) -> None:
        """Scores are small and stay."""
        for path in self.folder.glob("*.safetensors"):
            if path != self.path(moment) and ".scores" not in path.suffixes:
                path.unlink()
