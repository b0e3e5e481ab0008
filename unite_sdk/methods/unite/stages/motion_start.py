"""Start the motion head on whatever the teacher cannot see in the source.

Left to gradient descent, the large network memorises a small source before the small head has learnt
anything, and its guesses then drown the head on a new camera. Fitting the head first takes seconds.

Shapes: features [V, N, F], for V views of N videos; appearance logits [N, C].
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from unite_sdk.data.loader import Loader, Stream
from unite_sdk.data.settings import Augmentation
from unite_sdk.methods.unite.stages.descriptions import class_means, stratified_folds
from unite_sdk.models.motion import MotionHead

_VIEWS = 6
_BATCH = 16
_PENALTIES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)
_WORTHWHILE_NATS = 0.35  # half of what telling two look-alike classes apart is worth


def start_motion_head(head: MotionHead, sample: Loader, labels: Tensor, appearance: Tensor) -> None:
    stream, count = Stream(sample, "motion", Augmentation(crop="random", min_area=0.6)), len(labels)
    features = torch.zeros(_VIEWS, count, head.out.in_features)
    for view in range(_VIEWS):
        for start in range(0, count, _BATCH):
            batch = stream.load(range(view * count, (view + 1) * count)[start : start + _BATCH])
            features[view, batch.indices] = head.features(batch.to(sample.device).clips()).cpu()
    head.set_weights(fit_residual(features, appearance, labels))


def fit_residual(features: Tensor, appearance: Tensor, labels: Tensor) -> Tensor:
    """Weights `[C, F]` to add to `appearance`. They are zero but for classes that clearly gain on left-out videos."""
    folds, classes = stratified_folds(labels), appearance.shape[1]

    def losses(weights: Tensor, rows: Tensor) -> Tensor:
        logits = appearance[rows] + features[:, rows] @ weights.T
        return F.cross_entropy(logits.mT, labels[rows].expand(len(features), -1), reduction="none").mean(dim=0)

    def fit(rows: Tensor, penalty: float, free: Tensor | float = 1) -> Tensor:
        weights = torch.zeros(classes, features.shape[2], requires_grad=True)
        optimiser = torch.optim.LBFGS([weights], max_iter=60, line_search_fn="strong_wolfe")

        def objective() -> Tensor:
            optimiser.zero_grad()
            total = losses(free * weights, rows).mean() + penalty * weights.square().sum()
            total.backward()
            return total

        optimiser.step(objective)
        return weights.detach()

    def left_out(penalty: float) -> Tensor:
        result = torch.zeros(len(labels))
        for fold in folds.unique():
            result[folds == fold] = losses(fit(folds != fold, penalty), folds == fold)
        return result

    trials = {penalty: left_out(penalty) for penalty in _PENALTIES}
    penalty = min(trials, key=lambda penalty: trials[penalty].mean().item())
    before = class_means(F.cross_entropy(appearance, labels, reduction="none"), labels, classes)
    after = class_means(trials[penalty], labels, classes)
    gains = (after < before / 2) & (before - after > _WORTHWHILE_NATS)
    return fit(folds >= 0, penalty, free=gains[:, None])
