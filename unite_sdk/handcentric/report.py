"""What a hand-centric run reports about its accuracy. Only here are the evaluation's labels used."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from unite_sdk.runtime.metrics import summarise, summarise_actions


def accuracy_report(
    scores: Mapping[str, np.ndarray], truth: np.ndarray, classes: Sequence[str], unreadable: int
) -> dict[str, Any]:
    """`scores` are the probabilities of the `source_only` and the `adapted` model. `truth` is `[videos, heads]`."""

    def evaluation(probabilities: np.ndarray) -> dict[str, Any]:
        if truth.shape[1] > 1:
            return asdict(summarise_actions(probabilities, truth, classes, unreadable))
        return asdict(summarise(probabilities, truth[:, 0].tolist(), classes, unreadable, mean_views=1))

    results = {name: evaluation(probabilities) for name, probabilities in scores.items()}
    accuracy = {name: result.get("action", result)["top1"] for name, result in results.items()}
    verdict = (
        f"The model gets {accuracy['adapted']:.1f}% of {len(truth)} videos right, "
        f"and {accuracy['source_only']:.1f}% without adapting."
    )
    return {"accuracy": accuracy, "evaluation": results, "verdict": verdict}
