"""The hand-centric method's input: evenly spaced frames, each with the optical flow that follows it.

Channels: RGB (3); five fields of flow as u1, v1, ... v5 (10), if there is flow; and, if the user supplies boxes,
a mask of the hands' region (1). As a mask, the region goes through crops and flips with the pixels.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np

from unite_sdk.video.decode import Decoded, Footage, read_picture, reading
from unite_sdk.video.identity import Video, numbered_frames
from unite_sdk.video.pixels import Pixels, Resizer, resize_arrays
from unite_sdk.video.sampling import Indices

FIELDS = 5
RGB, FLOW = slice(0, 3), slice(3, 3 + 2 * FIELDS)
FlowMethod = Literal["dis", "tvl1", "precomputed", "none"]
FrameBoxes = Mapping[int, Sequence[Sequence[float]]]
"""By frame number from 0, each hand's left, top, right and bottom in the upright picture's pixels."""
_NEAR_FRAMES = 15


@dataclass(frozen=True)
class Snippets:
    count: int
    size: int
    flow: FlowMethod
    bound: float
    """The movement, in pixels at `size`, that the flow's 0 and 255 stand for."""
    given_boxes: bool

    @property
    def channels(self) -> int:
        return 3 + 2 * FIELDS * (self.flow != "none") + self.given_boxes


def segment_centres(length: int, count: int) -> Indices:
    """TA3N's frames. A short sequence repeats its last."""
    if length < count:
        return np.minimum(np.arange(count), length - 1)
    return ((np.arange(count) + 0.5) * length / count).astype(np.int64)


def read_snippets(video: Video, snippets: Snippets, boxes: FrameBoxes | None = None) -> Decoded:
    """`[count, height, width, channels]`"""
    with reading(video):
        footage = Footage(video)
        grid = footage.grid()
        numbers = grid[_positions(len(grid), snippets)]
        decoded = footage.decode(numbers, snippets.size)
        layers = _with_flow(decoded.frames, snippets)
        if snippets.flow == "precomputed":
            layers.append(_stored_flow(video.path, numbers[:, 0], len(footage.reader.times), snippets.size))
    if snippets.given_boxes:
        layers.append(_masks(boxes or {}, numbers[:, 0], decoded))
    return replace(decoded, frames=np.concatenate(layers, axis=-1))


def snippets_of_array(frames: Pixels, snippets: Snippets) -> Pixels:
    runs = np.stack([resize_arrays(frames[run], snippets.size) for run in _positions(len(frames), snippets)])
    return np.concatenate(_with_flow(runs, snippets), axis=-1)


def _positions(length: int, snippets: Snippets) -> Indices:
    run = FIELDS + 1 if snippets.flow in {"dis", "tvl1"} else 1
    starts = segment_centres(max(length - run + 1, 1), snippets.count)
    return np.minimum(starts[:, None] + np.arange(run), length - 1)


def _with_flow(runs: Pixels, snippets: Snippets) -> list[Pixels]:
    if runs.shape[1] == 1:
        return [runs[:, 0]]
    import cv2  # only this method pays for loading it

    cv2.setNumThreads(1)  # videos are decoded side by side
    if snippets.flow == "dis":
        estimator: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    else:
        estimator = cv2.optflow.DualTVL1OpticalFlow.create()
    greys = [[cv2.cvtColor(np.ascontiguousarray(frame), cv2.COLOR_RGB2GRAY) for frame in run] for run in runs]
    flow = np.stack([np.concatenate([estimator.calc(*pair, None) for pair in pairwise(run)], -1) for run in greys])
    return [runs[:, 0], (127.5 * (1 + flow / snippets.bound)).clip(0, 255).round().astype(np.uint8)]


def _stored_flow(folder: Path, numbers: Indices, frames: int, size: int) -> Pixels:
    """EPIC-KITCHENS' layout. Its older videos have one field for every two frames."""
    parts = folder.absolute().parts
    twins = [Path(*parts[:at], part.replace("rgb", "flow"), *parts[at + 1 :]) for at, part in enumerate(parts)]
    home = next((place for place in [folder, *twins[::-1]] if (place / "u").is_dir()), None)
    across, down = (numbered_frames(home / axis) if home else [] for axis in "uv")
    if not across or len(across) != len(down):
        raise ValueError("it has no precomputed flow: equal u/ and v/ folders, inside it or under `flow` for `rgb`")
    fields = np.minimum(numbers[:, None] // max(round(frames / len(across)), 1) + np.arange(FIELDS), len(across) - 1)
    resize = Resizer(size)
    pictures = [
        [resize(read_picture(axis[field]))[..., 0] for field in run for axis in (across, down)] for run in fields
    ]
    return np.moveaxis(np.array(pictures), 1, -1)


def _masks(boxes: FrameBoxes, numbers: Indices, decoded: Decoded) -> Pixels:
    """The union of each frame's boxes. A frame that is not listed takes those of a close one that is."""
    height, width = decoded.frames.shape[2:4]
    masks = np.zeros((len(numbers), height, width, 1), np.uint8)
    for mask, number in zip(masks, numbers.tolist(), strict=True):
        nearby = sorted(range(number - _NEAR_FRAMES, number + _NEAR_FRAMES + 1), key=lambda near: abs(near - number))
        if hands := next((boxes[near] for near in nearby if near in boxes), None):
            corners = np.array(hands).reshape(-1, 2) * (width, height) / decoded.size
            (left, top), (right, bottom) = (
                edge.round().clip(0).astype(int) for edge in (corners.min(0), corners.max(0))
            )
            mask[top:bottom, left:right] = 255
    return masks
