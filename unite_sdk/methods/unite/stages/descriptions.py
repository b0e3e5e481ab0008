"""Measure the teacher on the labelled source, and find words for classes whose names mean nothing to it.

Words carry over to a new camera far better than a classifier fitted on the source's embeddings does.

Shapes: N source videos, W words, C classes, E embedding channels.
"""

import torch
import torch.nn.functional as F
from pydantic import BaseModel
from torch import Tensor

from unite_sdk.common.progress import say
from unite_sdk.datasets.classes import class_indices
from unite_sdk.methods.unite.config import Config
from unite_sdk.methods.unite.prompts import class_prompts
from unite_sdk.models.clip import Clip, Prompts, common_words
from unite_sdk.models.families.clip import CLIP_LOGIT_SCALE

_WORDS_PER_CLASS = 6
_FOLDS = 4


class Descriptions(BaseModel):
    prompts: Prompts
    from_source: bool
    """Whether words found from the source's videos were added to the class names."""
    source_accuracy: float
    trust: float
    source_logits: list[list[float]]
    """The teacher's, already scaled by `trust`."""


def describe_classes(
    config: Config, classes: list[str], clip: Clip, embeddings: Tensor, labels: Tensor
) -> Descriptions:
    """`embeddings` `[N, E]` are the teacher's, of source videos with these `labels`."""
    named = class_prompts(config, classes)
    by_name = _measured(named, embeddings @ clip.embed_prompts(named).T, labels, from_source=False)
    halfway_from_chance = 50 * (1 + 1 / len(classes))
    if not config.describe_classes or by_name.source_accuracy > halfway_from_chance:
        return by_name

    say(f"From the class names, CLIP gets only {by_name.source_accuracy:.0f}% of the source right. Looking for words.")
    sentences = [f"a video of {word}" for word in common_words()]
    similarities = embeddings @ clip.embed_sentences(sentences).T
    users_own = class_indices(config.prompts, classes, {})

    def prompts_from(rows: Tensor) -> Prompts:
        words = telling_words(similarities[rows], labels[rows], len(classes)).tolist()
        return tuple(
            given if index in users_own else (*given, *(sentences[word] for word in words[index]))
            for index, given in enumerate(named)
        )

    # Each video is judged by words chosen without it, or a blind teacher would look good.
    folds = stratified_folds(labels)
    cosines = torch.zeros(len(labels), len(classes))
    for fold in folds.unique():
        cosines[folds == fold] = embeddings[folds == fold] @ clip.embed_prompts(prompts_from(folds != fold)).T
    by_words = _measured(prompts_from(folds >= 0), cosines, labels, from_source=True)
    return by_words if by_words.source_accuracy > by_name.source_accuracy else by_name


def stratified_folds(labels: Tensor) -> Tensor:
    return labels.argsort(stable=True).argsort() % _FOLDS


def class_means(values: Tensor, labels: Tensor, classes: int) -> Tensor:
    return F.normalize(F.one_hot(labels, classes).T.float(), p=1) @ values


def telling_words(similarities: Tensor, labels: Tensor, classes: int) -> Tensor:
    """For each class, the words whose similarity `[N, W]` sets it apart most, in units of its spread."""
    scores = similarities - similarities.mean(dim=0) - similarities.mean(dim=1, keepdim=True) + similarities.mean()
    means = class_means(scores, labels, classes)
    spread = (scores - means[labels]).square().mean(dim=0).sqrt()
    return (means / (spread + 1e-4)).topk(_WORDS_PER_CLASS).indices


def teacher_trust(logits: Tensor, labels: Tensor) -> float:
    """The factor on the teacher's logits, from 0 to 1, that best explains the labels.

    It is near 0 where the action does not show in a single frame.
    """
    factors = torch.linspace(0, 1, 21)
    return factors[torch.stack([F.cross_entropy(factor * logits, labels) for factor in factors]).argmin()].item()


def _measured(prompts: Prompts, cosines: Tensor, labels: Tensor, from_source: bool) -> Descriptions:
    logits = CLIP_LOGIT_SCALE * cosines
    trust = teacher_trust(logits, labels)
    return Descriptions(
        prompts=prompts,
        from_source=from_source,
        source_accuracy=100 * (cosines.argmax(dim=1) == labels).float().mean().item(),
        trust=trust,
        source_logits=(trust * logits).tolist(),
    )
