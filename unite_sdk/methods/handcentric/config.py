"""Every setting of a hand-centric run, and its presets."""

from collections.abc import Callable
from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from unite_sdk.runs.schedule import StepSchedule
from unite_sdk.runs.settings import Precision, Rate, Settings
from unite_sdk.video.snippets import FlowMethod


class TsmSettings(StepSchedule):
    segments: int = Field(ge=2)
    dropout: Rate = 0.5
    partial_norm: bool = False
    """Freeze every batch norm but the first."""
    flip: bool = False
    """Off by default: it turns `push left` into `push right`."""


class DetectorSettings(StepSchedule):
    """A sample is a pair of a source picture and a target frame."""

    size: int = Field(ge=144)
    """The short side that pictures are scaled up to inside the network."""
    pool: PositiveInt = 7
    regions: PositiveInt = 128
    context: PositiveInt = 128
    adapt: bool | Literal["selftrain"] = "selftrain"
    """`true` is MEAA."""
    domain_weight: NonNegativeFloat = 1
    """Of MEAA's losses."""

    @property
    def has_meaa(self) -> bool:
        return self.adapt is True


class Ta3nSettings(StepSchedule):
    width: PositiveInt
    members: PositiveInt = 3
    adapt: bool = True
    betas: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = (0.75, 0.75, 0.5)
    """Of the relation, video and frame discriminators."""
    ramp: PositiveFloat = 1
    """Betas are scaled by 2 / (1 + exp(-ramp * progress)) - 1."""
    gamma: NonNegativeFloat = 0.003


class HandConfig(Settings):
    preset: str
    seed: int = Field(default=0, ge=0)
    backbone: str
    """A timm ResNet."""
    pretrained: bool = True
    frames: int = Field(ge=2, le=32)
    size: int = Field(ge=32)
    flow: FlowMethod = "dis"
    flow_bound: PositiveFloat
    hand_features: bool = True
    """Without them, the context alone."""
    modalities: tuple[str, ...] = ("RGB", "Flow")
    """What to take from the organisers' feature files, and in which order."""
    budget_gb: NonNegativeFloat = 50
    checkpoint_seconds: NonNegativeFloat = 120
    precision: Precision = "auto"
    tsm: TsmSettings
    detector: DetectorSettings
    ta3n: Ta3nSettings


def cpu() -> HandConfig:
    return HandConfig(
        preset="cpu",
        backbone="resnet18.a1_in1k",
        frames=5,
        size=128,
        flow_bound=4,
        tsm=TsmSettings(batch=8, epochs=5, min_steps=60, lr=1e-3, segments=3),
        detector=DetectorSettings(batch=1, epochs=2, min_steps=600, lr=3e-4, size=192, pool=4, regions=32, context=32),
        ta3n=Ta3nSettings(
            batch=32,
            epochs=30,
            min_steps=800,
            lr=2e-4,
            weight_decay=0.01,
            width=128,
            betas=(1, 1, 1),
            ramp=10,
            gamma=0.1,
        ),
    )


def base() -> HandConfig:
    """The report's networks with `cpu`'s way of training, which suits small sets and does not flip."""
    return HandConfig(
        preset="base",
        backbone="resnet50.a1_in1k",
        frames=8,
        size=256,
        flow_bound=8,
        tsm=TsmSettings(batch=16, epochs=20, min_steps=300, lr=3e-4, segments=8),
        detector=DetectorSettings(batch=1, epochs=4, min_steps=2000, lr=1e-4, size=416),
        ta3n=cpu().ta3n.model_copy(update={"batch": 128, "width": 512}),
    )


def paper() -> HandConfig:
    """The report's settings, and where it is silent, those of the challenge's baselines."""
    thirds = {"drops": (1 / 3, 2 / 3), "warmup": 0}
    return HandConfig.model_validate(
        {
            "preset": "paper",
            "backbone": "resnet50.a1_in1k",
            "frames": 20,
            "size": 256,
            "flow_bound": 8,
            "tsm": thirds
            | {"batch": 16, "epochs": 60, "optimiser": "sgd", "lr": 0.01, "weight_decay": 5e-4}
            | {"segments": 8, "dropout": 0.7, "partial_norm": True, "flip": True},
            "detector": {"batch": 1, "epochs": 10, "lr": 1e-3, "drops": (0.4, 0.8), "warmup": 0, "size": 600}
            | {"adapt": True},
            "ta3n": thirds
            | {"batch": 128, "epochs": 30, "optimiser": "nesterov", "lr": 3e-3, "weight_decay": 1e-4, "width": 1024},
        }
    )


PRESETS: dict[str, Callable[[], HandConfig]] = {"cpu": cpu, "base": base, "paper": paper}
