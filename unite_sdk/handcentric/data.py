"""The clips, labels and boxes of a hand-centric run."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from unite_sdk.data.dataset import fingerprint_of, too_many_unreadable
from unite_sdk.errors import UniteError
from unite_sdk.handcentric.clips import Clips, SnippetCache
from unite_sdk.progress import say
from unite_sdk.runtime.manifest import sha256
from unite_sdk.video.actions import Actions, action_indices, epic_classes, join_heads
from unite_sdk.video.boxes import boxes_of
from unite_sdk.video.classes import distinct_classes


class Vocabulary:
    def __init__(self, source: Actions, place: Path) -> None:
        self.aliases: dict[str, str] = {}
        by_head = {head: distinct_classes(labels) for head, labels in source.labels.items()}
        if source.is_epic:
            by_head, self.aliases = epic_classes(place)
        self.classes, self.heads = join_heads(by_head), [len(names) for names in by_head.values()]
        if max(self.heads) < 2:
            raise UniteError(f"{place} has one class, and a classifier needs at least two.")

    def labels(self, actions: Actions) -> torch.Tensor:
        if len(actions.labels) > len(self.heads):
            raise UniteError("The source has one label a clip, so the evaluation set cannot have verbs and nouns.")
        return torch.from_numpy(action_indices(actions, self.classes, self.aliases))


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
