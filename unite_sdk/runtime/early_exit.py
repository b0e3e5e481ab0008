"""Compute only the views that a video needs: stop once the leading class is far enough ahead."""

from collections.abc import Callable, Sequence

import numpy as np

from unite_sdk.runtime.backends import Probabilities
from unite_sdk.runtime.manifest import EarlyExit
from unite_sdk.video.pixels import Pixels
from unite_sdk.video.views import Sampling, View, Views, diverse_order

UNCALIBRATED_LEAD = 0.9
_AGREEMENT = 0.99
_LEADS = np.arange(0.5, 12, 0.05)  # never under 0.5: videos that the model trained on make stopping look too safe


def score_views(
    views: Views, run: Callable[[Pixels], Probabilities], lead: float | None, classes: int | None = None
) -> tuple[np.ndarray, int]:
    """The scores of the views that count, in diverse order, and how many had to be computed.

    Where measures follow the probabilities, `classes` says how many scores are probabilities.
    """
    order, known = diverse_order(views.sampling), dict[View, np.ndarray]()
    for stop in [len(order)] if lead is None else _stops(len(order)):
        originals = views.originals(order[:stop])
        if new := [view for view in dict.fromkeys(originals) if view not in known]:
            known |= zip(new, run(views.cut(new)), strict=True)
        rows = np.stack([known[view] for view in originals])
        if lead is not None and _is_settled(rows.sum(axis=0)[:classes], len(order) - stop, lead):
            break
    return rows, len(known)


def calibrate(scores: Sequence[np.ndarray], sampling: Sampling) -> EarlyExit:
    """The smallest lead that gives 99% of the full answers. `scores` are the probabilities of all views.

    Each video is tried with every clip coming first, which makes a small sample go further.
    """
    order, stops = diverse_order(sampling), np.array(_stops(sampling.clips * sampling.crops))
    turns = [
        [order.index(((clip + turn) % sampling.clips, crop)) for clip, crop in order] for turn in range(sampling.clips)
    ]
    sums = np.array(scores)[:, turns].cumsum(axis=2)[:, :, stops - 1].reshape(-1, len(stops), scores[0].shape[1])
    agrees = sums.argmax(axis=-1) == sums[:, -1:].argmax(axis=-1)
    for lead in _LEADS.tolist():
        taken = _is_settled(sums, len(order) - stops, lead).argmax(axis=1)
        if (agreement := agrees[np.arange(len(sums)), taken].mean()) >= _AGREEMENT:
            break
    return EarlyExit(lead=round(lead, 2), videos=len(scores), agreement=100 * agreement, mean_views=stops[taken].mean())


def _stops(views: int) -> list[int]:
    return [*range(1, min(views, 4)), *range(4, views, 2), views]


def _is_settled(sums: np.ndarray, left: np.ndarray | int, lead: float) -> np.ndarray:
    """The lead is over the runner-up, in summed probability. Each view that is `left` can undo at most 1 of it."""
    ranked = np.sort(sums, axis=-1)
    return ranked[..., -1] - ranked[..., -2] >= np.minimum(lead, left)
