"""Say in plain words whether the run worked."""

import math

from unite_sdk.runtime.metrics import Evaluation


def verdict(accuracy: dict[str, Evaluation] | None) -> str:
    if accuracy is None:
        return (
            "Accuracy on the target is unverified, because no labelled target videos were given. "
            "Label a few dozen, chosen at random, and run `unite evaluate`."
        )
    adapted = accuracy["adapted"]
    margin = margin_of_error(adapted)
    sentences = [
        f"The model gets {adapted.top1:.1f}% of {adapted.videos} videos right, give or take {margin:.0f} points."
    ]
    for name, description in (
        ("finetuned", "before self-training"),
        ("zero_shot", "for the CLIP teacher alone"),
    ):
        if name in accuracy:
            gain = adapted.top1 - accuracy[name].top1
            relation = "better than" if gain > margin else "worse than" if gain < -margin else "within that margin of"
            sentences.append(f"That is {relation} the {accuracy[name].top1:.1f}% {description}.")
    return " ".join(sentences)


def margin_of_error(evaluation: Evaluation) -> float:
    """Half of the 95% Agresti-Coull interval, which stays sensible near 0% and 100%."""
    count = evaluation.videos + 4
    share = (evaluation.top1 / 100 * evaluation.videos + 2) / count
    return 196 * math.sqrt(share * (1 - share) / count)
