"""The clips, labels and boxes of a hand-centric run."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from unite_sdk.common.files import sha256
from unite_sdk.common.progress import say
from unite_sdk.data.cache import too_many_unreadable
from unite_sdk.datasets.actions import Actions, action_indices, epic_classes, join_heads
from unite_sdk.datasets.boxes import boxes_of
from unite_sdk.datasets.classes import distinct_classes
from unite_sdk.errors import UniteError
from unite_sdk.methods.handcentric.clips import Clips, SnippetCache
from unite_sdk.runs.inputs import fingerprint_of


class Vocabulary:
    def __init__(self, source: Actions, place: Path) -> None:
        self.aliases: dict[str, str] = {}
        self.heads = {head: distinct_classes(labels) for head, labels in source.labels.items()}
        if source.is_epic:
            self.heads, self.aliases = epic_classes(place)
        self.classes = join_heads(self.heads)
        if max(map(len, self.heads.values())) < 2:
            raise UniteError(f"{place} has one class, and a classifier needs at least two.")

    def labels(self, actions: Actions) -> torch.Tensor:
        return torch.from_numpy(action_indices(actions, self.heads, self.aliases))


def read_clips(name: str, actions: Actions, cache: SnippetCache) -> tuple[Clips, np.ndarray]:
    """The readable clips, and which of `actions` they are."""
    if cache.snippets.given_boxes and (
        bare := [each for each in actions.videos if boxes_of(each, cache.boxes) is None]
    ):
        if len(bare) == len(actions.videos):
            raise UniteError(f"`--boxes` names no {name} video, such as {bare[0].path}. Its paths are relative to it.")
        say(f"{len(bare)} {name} videos have no boxes, so their region is the whole frame.")
    readable, unreadable = cache.add_all(list(dict.fromkeys(actions.videos)))
    for error in list(unreadable.values())[:20]:
        say(f"Unreadable: {error}")
    if problems := too_many_unreadable({name: actions.videos}, unreadable):
        raise UniteError(problems[0])
    kept = np.flatnonzero([video in readable for video in actions.videos])
    return Clips(cache, [readable[actions.videos[index]] for index in kept]), kept


def fingerprint(
    vocabulary: Vocabulary, labels: torch.Tensor, clips: Sequence[Sequence[str]], files: Sequence[Path]
) -> str:
    """Covers the labels, the clips' digests or ids, and the files of boxes or features."""
    return fingerprint_of(vocabulary.classes, labels.tolist(), clips, list(map(sha256, files)))
