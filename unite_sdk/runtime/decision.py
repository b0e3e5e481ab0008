"""Whether some scores show an action, and which."""

from typing import NamedTuple

import numpy as np

from unite_sdk.runtime.manifest import Manifest

_SURE_ENOUGH = 0.35


class Decision(NamedTuple):
    label: str | None
    """None for the background, and where no class is sure enough."""
    confidence: float


def decide(scores: np.ndarray, manifest: Manifest) -> Decision:
    """`scores` are the model's outputs, averaged over views or windows."""
    name = manifest.classes[scores.argmax()]
    confidence = float(scores.max())
    threshold = manifest.thresholds.get(name, confidence_between(len(manifest.classes)))
    is_action = name != manifest.background and confidence >= threshold
    return Decision(name if is_action else None, confidence)


def confidence_between(classes: int, share: float = _SURE_ENOUGH) -> float:
    """`share` of the way from chance to certainty."""
    return 1 / classes + share * (1 - 1 / classes)
