"""Adapt from the studio camera to the night camera, and score on night videos that training never saw."""

from pathlib import Path

import numpy as np

from unite_sdk.common.files import PARTIAL_SUFFIX
from unite_sdk.common.progress import track
from unite_sdk.demo.figures import ACTIONS, draw
from unite_sdk.errors import UniteError
from unite_sdk.methods.run import Run
from unite_sdk.methods.unite.adapter import Adapter
from unite_sdk.video.encode import write_video
from unite_sdk.video.identity import is_clutter
from unite_sdk.video.workers import map_ahead

_VIDEOS_PER_CLASS = {"source": 12, "target": 12, "test": 20}  # fewer test videos cannot tell a gain from chance
_SETTINGS = {"prompt": "A video of a {}.", "student.size": 128}


def run_demo(out: Path, device: str) -> Run:
    videos = out / "videos"
    plan = [(split, action) for split, count in _VIDEOS_PER_CLASS.items() for action in ACTIONS * count]
    paths = [
        videos / split / ("" if split == "target" else action) / f"{number:03}.mp4"
        for number, (split, action) in enumerate(plan)
    ]
    _require_only(paths, videos)

    def write(number: int) -> None:
        split, action = plan[number]
        if not paths[number].exists():
            write_video(paths[number], draw(action, night=split != "source", rng=np.random.default_rng(number)))

    list(track(map_ahead(write, range(len(plan))), "Drawing videos", len(plan)))
    source, target, test = videos / "source", videos / "target", videos / "test"
    return Adapter(source, target, out / "run", preset="cpu", eval=test, settings=_SETTINGS, device=device).fit()


def _require_only(ours: list[Path], videos: Path) -> None:
    """Drawings mixed into a user's own videos would spoil both."""
    expected = {*ours, *(folder for path in ours for folder in path.parents)}
    for path in videos.rglob("*"):
        is_ignored = path.suffix == PARTIAL_SUFFIX or any(map(is_clutter, path.relative_to(videos).parts))
        if path not in expected and not is_ignored:
            raise UniteError(f"{videos} holds {path.name}, which the demo did not draw. Choose a new `--out`.")
