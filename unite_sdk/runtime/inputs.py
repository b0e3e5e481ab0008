"""The kinds of input that a model can take, and how each is made from a video."""

from importlib.util import find_spec
from typing import Literal

from pydantic import BaseModel

from unite_sdk.common.progress import say
from unite_sdk.datasets.boxes import VideoBoxes, boxes_of
from unite_sdk.errors import UniteError, UsageError
from unite_sdk.video.identity import Video
from unite_sdk.video.pixels import Pixels
from unite_sdk.video.recordings import Windowing
from unite_sdk.video.snippets import Snippets, read_snippets, snippets_of_array
from unite_sdk.video.views import Sampling, Views, check_array, open_views
from unite_sdk.video.workers import isolated


class ClipInput(BaseModel):
    """RGB clips and crops."""

    kind: Literal["clips"] = "clips"
    channels: int = 3
    can_stream: bool = True

    def require(self, has_boxes: bool) -> None:
        """Refuses what would fail on every video."""
        if has_boxes:
            raise UsageError("This model takes no `--boxes`.")

    def open(
        self, video: Video | Pixels, sampling: Sampling, windowing: Windowing | None, _: VideoBoxes | None, threads: int
    ) -> Views:
        return open_views(video, sampling, windowing, threads)


class SnippetInput(BaseModel):
    """One view, whose extra channels hold flow and boxes."""

    kind: Literal["snippets"] = "snippets"
    snippets: Snippets
    can_stream: bool = False

    @property
    def channels(self) -> int:
        return self.snippets.channels

    def require(self, has_boxes: bool) -> None:
        if has_boxes != self.snippets.given_boxes:
            need = "takes no `--boxes`" if has_boxes else "was trained on boxes from a file: pass yours with `--boxes`"
            raise UsageError(f"This model {need}.")
        if self.snippets.flow in {"dis", "tvl1"} and not find_spec("cv2"):
            raise UniteError("This model computes optical flow. Use `pip install opencv-contrib-python-headless`.")

    def open(
        self, video: Video | Pixels, sampling: Sampling, _: Windowing | None, boxes: VideoBoxes | None, threads: int
    ) -> Views:
        if not isinstance(video, Video):
            if self.snippets.given_boxes or self.snippets.flow == "precomputed":
                raise UsageError("This model needs boxes or flow from files, so it cannot take an array.")
            check_array(video)
            return Views([snippets_of_array(video, self.snippets)], sampling)
        own_boxes = boxes_of(video, boxes)
        if self.snippets.given_boxes and own_boxes is None:
            say(f"`--boxes` does not name {video.path}, so its region is the whole frame.")
        decoded = isolated(read_snippets, video, self.snippets, own_boxes)
        views = Views([decoded.frames], sampling)
        views.warning = decoded.warning
        return views
