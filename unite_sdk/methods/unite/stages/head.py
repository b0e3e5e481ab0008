"""Fit the head on the frozen network's features, in closed form. This is the whole of `adapt --quick`.

Shapes: N videos, V views of each, F features, C classes. Features are [N, V, F] and weights [C, F].
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from unite_sdk.models.student import Student
from unite_sdk.video.sampling import even_positions

GAIN = 12.0
"""From a fit's scores to logits, so that confidence on a new camera is near accuracy."""

_PENALTY = 0.2
_PROMPT_WEIGHT = 0.45
_CAMERA_UNEVENNESS = 0.17, 0.25  # how uneven a camera alone can make predictions look: plausibly, and hardly
_CLASS_SIGNAL = 0.7  # classes differ less on a camera that the head was not fitted on
_FEW_VIDEOS = 2
_FOLDS = 4
_CLEAR_GAIN = 0.6
_MOST_TRIAL_VIDEOS = 4000


@torch.no_grad()
def fit_head(
    student: Student, source: Tensor, labels: Tensor, target: Tensor, prompts: Tensor | None, shares: Tensor | None
) -> None:
    """`prompts` `[C, D]` are the classes' sentences among frame embeddings. `shares` are the target's, if known."""
    trend = student.trend
    assert trend is not None
    means = class_means(source.mean(dim=1), labels)
    source_centre = means.mean(dim=0)
    rows = trend.standardise(source, source_centre)
    if trend.motion and not _last_features_help(rows, labels, trend.widths[-1]):
        rows[..., -trend.widths[-1] :] = 0
    weights = ridge(rows, labels, _PENALTY)
    if prompts is not None:
        weights += _PROMPT_WEIGHT * as_far_as_right(F.pad(prompts, (0, rows.shape[2] - prompts.shape[1])), rows, labels)

    trend.source_centre.copy_(source_centre)
    student.head.weight.zero_()
    student.head.weight[: len(weights)] = GAIN * weights / student.logit_scale
    student.head.bias.zero_()
    recentre(student, means, target, shares)


@torch.no_grad()
def recentre(student: Student, means: Tensor, target: Tensor, shares: Tensor | None) -> None:
    """Move to the `target`'s camera. `means` `[C, F]` are the source's, of the classes that the head knows."""
    trend = student.trend
    assert trend is not None
    weights = student.logit_scale * student.head.weight[: len(means)].cpu()

    def predicted_shares(centre: Tensor) -> Tensor:
        return (trend.standardise(target, centre) @ weights.T).softmax(dim=2).mean(dim=(0, 1))

    trend.centre.copy_(target_centre(target, means, predicted_shares, shares))


def class_means(values: Tensor, labels: Tensor) -> Tensor:
    return F.normalize(F.one_hot(labels).T.float(), p=1) @ values


def ridge(rows: Tensor, labels: Tensor, penalty: float) -> Tensor:
    """Least squares from centred features to centred one-hot labels. Every class counts the same."""
    counts = labels.bincount()
    importance = (counts.float().mean() / counts[labels] / rows.shape[1]).sqrt()[:, None, None]
    inputs = (importance * rows).flatten(0, 1)
    outputs = (importance * _targets(labels, rows.shape[1])).flatten(0, 1)
    return torch.linalg.solve(inputs.T @ inputs + penalty * torch.eye(inputs.shape[1]), inputs.T @ outputs).T


def as_far_as_right(weights: Tensor, rows: Tensor, labels: Tensor) -> Tensor:
    """Weights that were not fitted, scaled to best explain the labels. Names such as `c3` give next to nothing."""
    weights = weights - weights.mean(dim=0)
    scores = rows @ weights.T
    slope = (scores * _targets(labels, rows.shape[1])).sum() / scores.square().sum().clamp(min=1e-12)
    return slope.clamp(min=0) * weights


def target_centre(
    target: Tensor, means: Tensor, predicted_shares: Callable[[Tensor], Tensor], shares: Tensor | None
) -> Tensor:
    """Where the target's mean would lie if its classes were equally common. `means` `[C, F]` are the source's.

    The camera moves that mean, and so do uneven classes. Taking out all of it would push a common class's videos
    into the rare ones. A small unevenness is put down to the camera, and a large one to the classes.
    """
    mean, source_centre = target.mean(dim=(0, 1)), means.mean(dim=0)
    even = 1 / len(means)

    def centre_given(shares: Tensor) -> Tensor:
        return mean - _CLASS_SIGNAL * (shares - even) @ means

    if shares is None:
        uncentred = predicted_shares(source_centre)
        unevenness = ((uncentred + predicted_shares(mean)) / 2 - even).abs().sum() / 2
        plausible, hardly = _CAMERA_UNEVENNESS
        belief = ((unevenness - plausible) / (hardly - plausible)).clamp(0, 1)
        shares = even + belief * (predicted_shares(centre_given(uncentred)) - even)
    # The mean of very few videos is those videos, and not their camera.
    return centre_given(shares).lerp(source_centre, _FEW_VIDEOS**2 / (_FEW_VIDEOS**2 + (len(target) - 1) ** 2))


def _last_features_help(rows: Tensor, labels: Tensor, count: int) -> bool:
    """Whether they clearly help on left-out videos. Coarse motion tells `left` from `right`, and is otherwise noise."""
    sample = labels.argsort(stable=True)[even_positions(len(labels), _MOST_TRIAL_VIDEOS)]
    means, targets = rows.mean(dim=1)[sample], _targets(labels, 1)[sample, 0]
    folds = torch.arange(len(sample)) % _FOLDS

    def errors(features: Tensor) -> Tensor:
        """Each class's."""
        total = torch.zeros(targets.shape[1])
        for fold in folds.unique():
            known = features[folds != fold]
            mixes = torch.linalg.solve(known @ known.T + _PENALTY * torch.eye(len(known)), targets[folds != fold])
            total += (features[folds == fold] @ (known.T @ mixes) - targets[folds == fold]).square().sum(dim=0)
        return total

    return bool((errors(means) < _CLEAR_GAIN * errors(means[:, :-count])).any())


def _targets(labels: Tensor, views: int) -> Tensor:
    one_hot = F.one_hot(labels).float()
    return (one_hot - 1 / one_hot.shape[1])[:, None].expand(-1, views, -1)
