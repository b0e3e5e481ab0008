"""A round of labelling, on disk: the answers in a plain list, and beside it the clips that were drawn and skipped."""

import shutil
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from unite_sdk.common.files import holds_something, write_text
from unite_sdk.common.progress import say
from unite_sdk.datasets.labels import canonical, list_content, read_labels, write_labels
from unite_sdk.datasets.text import read_text
from unite_sdk.video.identity import Video


class _Draw(BaseModel):
    request: str = ""
    clips: list[Video] = Field(default_factory=list)
    skipped: set[Video] = Field(default_factory=set)


class Answers:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._draw_path = path.with_suffix(".draw.json")
        try:
            self._draw = _Draw.model_validate_json(self._draw_path.read_bytes())
        except (FileNotFoundError, ValidationError):  # it holds no label, so a new draw loses nothing
            self._draw = _Draw()

    @property
    def clips(self) -> list[Video]:
        return self._draw.clips

    @property
    def skipped(self) -> set[Video]:
        return self._draw.skipped

    def labels(self) -> dict[Video, str]:
        """Read each time, since the list is the user's to edit."""
        return {canonical(video): label for video, label in self._listed().items()}

    def is_unfinished(self, request: str) -> bool:
        """Whether the same request drew clips that still wait."""
        return request == self._draw.request and bool(set(self.clips) - self.skipped - self.labels().keys())

    def begin(self, request: str, clips: Sequence[Video]) -> None:
        self._draw = _Draw(request=request, clips=list(map(canonical, clips)), skipped=self.skipped)
        self._save_draw()

    def label(self, clip: Video, label: str | None) -> None:
        """None takes the answer back."""
        listed = self._listed()
        self._keep_edited_list(listed)
        labels = {video: name for video, name in listed.items() if canonical(video) != clip}
        if label:
            labels[clip] = label
        if labels:
            write_labels(self.path, labels)
        else:
            self.path.unlink(missing_ok=True)
        self.skipped.discard(clip)
        self._save_draw()

    def skip(self, clip: Video) -> None:
        self.label(clip, None)
        self.skipped.add(clip)
        self._save_draw()

    def _listed(self) -> dict[Video, str]:
        has_rows = holds_something(self.path) and "\n" in read_text(self.path).strip()
        return read_labels(self.path) if has_rows else {}

    def _keep_edited_list(self, listed: dict[Video, str]) -> None:
        """It may have columns or comments that a new one would lack."""
        if holds_something(self.path) and self.path.read_bytes() != list_content(listed):
            copy = self.path.with_suffix(f".edited-{datetime.now():%Y%m%d-%H%M%S-%f}.csv")
            shutil.copyfile(self.path, copy)
            say(f"{self.path} was edited elsewhere. Its labels stay, and {copy.name} is the file as it was.")

    def _save_draw(self) -> None:
        write_text(self._draw_path, self._draw.model_dump_json())
