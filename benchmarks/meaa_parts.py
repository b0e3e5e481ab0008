"""Which part of MEAA hurts: whole runs with and without its losses, and short continuations of a plain detector."""

from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
import torch.nn.functional as F
from hand_detector import Pictures, ap50, configured, frames_of, read_splits, trained
from torch import Tensor, nn

from unite_sdk.methods.handcentric import meaa
from unite_sdk.methods.handcentric.config import HandConfig
from unite_sdk.methods.handcentric.detector import HandDetector
from unite_sdk.methods.handcentric.detector_stages import TrainDetector
from unite_sdk.methods.handcentric.layers import reverse_gradient
from unite_sdk.methods.handcentric.stages import seed_torch
from unite_sdk.models.student import as_clips
from unite_sdk.training.device import training_precision
from unite_sdk.training.loop import train

_STEPS, _MEASURED_STEPS, _GATED_FRAMES = 60, 4, 8
ROWS = {
    "none": ((), 1),
    "luaa_unreversed": (("luaa",), 0),
    "all": (("luaa", "muca", "middle", "last", "instance"), 1),
}
"""The parts that are on, and the strength of the reversed gradients."""


class SomeParts(TrainDetector):
    parts: Collection[str]
    norms: dict[str, float]
    """Each term's gradient on the backbone, as a mean over the last steps."""

    def losses(self, **batches: Tensor) -> dict[str, Tensor]:
        terms = {name: term for name, term in super().losses(**batches).items() if name in {"detection", *self.parts}}
        if round(self.progress * self.steps) > self.steps - _MEASURED_STEPS:
            backbone = [weight for weight in self._detector.resnet.parameters() if weight.requires_grad]
            for name, term in terms.items():
                gradients = torch.autograd.grad(term, backbone, retain_graph=True, materialize_grads=True)
                norm = nn.utils.get_total_norm(gradients).item()
                self.norms[name] = self.norms.get(name, 0) + norm / _MEASURED_STEPS
        return {"loss": torch.stack(list(terms.values())).sum()} | terms


def grafted(plain: HandDetector, config: HandConfig, parts: Collection[str]) -> HandDetector:
    """A detector with MEAA that starts out with the plain one's answers."""
    seed_torch(config.seed, "detector")
    detector, weights = HandDetector(config.backbone, config.detector, config.size), plain.state_dict()
    for name in ("predictor.cls_score.weight", "predictor.bbox_pred.weight"):
        weights[name] = F.pad(weights[name], (detector.region_width - plain.region_width, 0))
    assert detector.luaa
    assert detector.muca
    if "luaa" in parts:  # which at first halves its maps
        for name in ("resnet.layer2.0.conv1.weight", "resnet.layer2.0.downsample.0.weight"):
            weights[name] = 2 * weights[name]
    else:
        detector.luaa.register_forward_hook(lambda _, given, made: (given[0], made[1]))
    if "muca" not in parts:
        detector.muca.register_forward_hook(lambda _, __, made: (torch.zeros_like(made[0]), made[1]))
    detector.load_state_dict(weights, strict=False)
    return detector


@torch.no_grad()
def gate(detector: HandDetector, pictures: Pictures, short_side: int) -> float:
    """The mean of what LUAA multiplies these pictures' maps by."""
    draw, rng = frames_of(pictures, short_side), np.random.default_rng(0)
    frames = torch.from_numpy(np.stack([draw(rng) for _ in range(_GATED_FRAMES)]))
    return meaa.uncertainty(detector.look(as_clips(frames[None])[0]).pulled[0]).mean().item()


def scored(detector: HandDetector, splits: dict[str, Pictures], short_side: int, has_gate: bool) -> dict[str, Any]:
    return {
        f"{figure.__name__}_{place}": figure(detector.eval(), splits[place], short_side)
        for figure in ([ap50, gate] if has_gate else [ap50])
        for place in ("living_room", "courtyard")
    }


def continued(plain: HandDetector, splits: dict[str, Pictures], row: str, out: Path) -> dict[str, Any]:
    (parts, strength), config = ROWS[row], configured(0, adapt=True, steps=_STEPS)
    detector = grafted(plain, config, parts)
    stage = SomeParts(detector, splits["train"], frames_of(splits["courtyard"], config.size), config)
    stage.parts, stage.norms = parts, {}
    (out / row).mkdir(parents=True, exist_ok=True)
    with (
        training_precision("fp32"),
        patch.object(meaa, "reverse_gradient", partial(reverse_gradient, strength=strength)),
    ):
        train(stage, out / row, out / row / "progress", float("inf"))
    return {"gradient_norms": stage.norms} | scored(detector, splits, config.size, "luaa" in parts)


def meaa_parts(data: Path, out: Path) -> dict[str, Any]:
    splits = read_splits(data)
    plain = trained(splits, "courtyard", configured(0, adapt=False), out.parent / "detector")
    results = {row: continued(plain, splits, row, out) for row in ROWS}
    for weight in (0, 1):
        config = configured(0, adapt=True, domain_weight=weight)
        whole = trained(splits, "courtyard", config, out / f"weight-{weight}")
        results[f"whole_run_at_weight_{weight}"] = scored(whole, splits, config.size, has_gate=True)
    return results
