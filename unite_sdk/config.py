"""Every setting of a run. `presets.py` fills them in."""

import math
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, field_validator

PAPER_PROMPT = "A video of a person {}."
StageName = Literal["distill", "finetune", "selftrain"]
STAGES: tuple[StageName, ...] = ("distill", "finetune", "selftrain")
PaperRule = Literal["match_or_conf", "cons", "cons_or_conf", "cons_and_conf", "match_and_cons_or_conf"]
Precision = Literal["auto", "fp32"]
"""Of training and scoring. `auto` is bf16 wherever the device has it."""
Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class StudentSettings(Settings):
    form: Literal["clip", "umt"] = "clip"
    weights: str | None = None
    """An open_clip name for `clip`, by default the teacher's; a checkpoint's path or URL for `umt`."""
    frames: int = Field(default=8, ge=2)
    size: int = Field(default=224, ge=32, multiple_of=16)
    drop_path: Rate = 0.1
    normalise_exposure: bool = True
    motion: bool = True


class ViewSettings(Settings):
    clips: PositiveInt = 4
    crops: PositiveInt = 3


class CacheSettings(Settings):
    frames: PositiveInt = 32
    short_side: int = Field(default=256, ge=32)
    budget_gb: float = Field(default=50, ge=0)


class FootageSettings(Settings):
    cut: bool = True
    """Cut long target recordings into windows."""
    max_windows: PositiveInt = 4000
    background: str | None = None
    """The source class that means "nothing is happening"."""


class Augmentation(Settings):
    crop: Literal["centre", "multi_scale", "random"] = "centre"
    min_area: float = Field(default=0.4, gt=0, le=1)
    random_frames: bool = True
    flip: bool = False
    """Off by default: it turns `swipe_left` into `swipe_right`."""
    operations: int = Field(default=0, ge=0)
    magnitude: float = Field(default=7, ge=0, le=10)
    harsh: bool = False
    """Let RandAugment invert, solarise and posterise."""
    erase: Share = 0


CLEAN = Augmentation(random_frames=False)


class Schedule(Settings):
    batch: PositiveInt
    micro_batch: PositiveInt = 8
    """The most clips in a forward pass; on a GPU, lowered until they fit. It leaves the result alone."""
    epochs: PositiveFloat
    min_steps: PositiveInt = 1
    max_steps: PositiveInt | None = None
    steps: PositiveInt | None = None
    """Overrides the three above."""
    lr: PositiveFloat
    head_lr: PositiveFloat | None = None
    min_lr: float = Field(default=1e-6, ge=0)
    warmup: Rate = 0.1
    layer_decay: float = Field(default=1, gt=0, le=1)
    beta2: Rate = 0.95
    weight_decay: float = Field(default=0.05, ge=0)
    augmentation: Augmentation

    def total_steps(self, videos: int) -> int:
        steps = max(math.ceil(self.epochs * videos / self.batch), self.min_steps)
        return self.steps or min(steps, self.max_steps or steps)


class DistillSettings(Schedule):
    domains: Literal["target", "source", "both"] = "target"
    layers: PositiveInt = 6
    mask_ratio: Rate = 0.8


class SelfTrainSettings(Schedule):
    """`batch` and `augmentation` are the target's. Source clips are augmented as in stage 2."""

    source_share: PositiveFloat = 1
    """Source clips per target clip."""
    rule: Literal["fused"] | PaperRule = "fused"
    gamma: Share = 0.1
    threshold: Share = 0.5
    target_weight: float = Field(default=1, ge=0)
    mask_ratio: Rate = 0.8
    guided_masks: bool = True
    rounds: PositiveInt = 5
    class_shares: dict[str, Annotated[float, Field(ge=0)]] | None = None


class Config(Settings):
    preset: str
    seed: int = Field(default=0, ge=0)
    stages: tuple[StageName, ...] = Field(default=STAGES, min_length=1)
    teacher: str
    prompt: str = PAPER_PROMPT
    prompts: dict[str, str | Annotated[list[str], Field(min_length=1)]] = Field(default_factory=dict)
    """Whole sentences for some classes, used instead of `prompt`."""
    describe_classes: bool = True
    """Where the names tell CLIP little, add words found from the source's videos."""
    balance_classes: bool = True
    select_model: bool = True
    checkpoint_seconds: float = Field(default=120, ge=0)
    compile: bool | None = None
    """By default, on a GPU and for a run that is long enough to repay it."""
    precision: Precision = "auto"
    student: StudentSettings
    footage: FootageSettings = FootageSettings()
    views: ViewSettings = ViewSettings()
    cache: CacheSettings = CacheSettings()
    distill: DistillSettings
    finetune: Schedule
    selftrain: SelfTrainSettings

    @field_validator("stages")
    @classmethod
    def _in_order(cls, stages: tuple[StageName, ...]) -> tuple[StageName, ...]:
        return tuple(stage for stage in STAGES if stage in stages)

    @field_validator("prompt")
    @classmethod
    def _has_slot(cls, prompt: str) -> str:
        if "{}" not in prompt:
            raise ValueError("it needs {} where the class name goes")
        return prompt
