"""Whether some scores show an action, and which."""

from typing import NamedTuple

import numpy as np

from unite_sdk.runtime.manifest import ACTION, Manifest

_SURE_ENOUGH = 0.35


class Decision(NamedTuple):
    label: str | None
    """None for the background, and where no class is sure enough."""
    confidence: float
    """For an action, that one happens at all and that it is this one."""


def decide(scores: np.ndarray, manifest: Manifest) -> Decision:
    """`scores` are the model's outputs, averaged over views or windows."""
    probabilities = manifest.probabilities(scores)
    name = manifest.classes[probabilities.argmax()]
    confidence = float(probabilities.max())
    if name not in manifest.actions:
        return Decision(None, confidence)
    if ACTION in manifest.measures:
        confidence *= manifest.measured(scores)[ACTION].item()
    return Decision(name if confidence >= threshold_of(name, manifest) else None, confidence)


def threshold_of(name: str, manifest: Manifest) -> float:
    return manifest.thresholds.get(name, confidence_between(len(manifest.classes)))


def confidence_between(classes: int, share: float = _SURE_ENOUGH) -> float:
    """`share` of the way from chance to certainty."""
    return 1 / classes + share * (1 - 1 / classes)
