"""Every setting of a run. `presets.py` fills them in."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from unite_sdk.data.settings import Augmentation, CacheSettings
from unite_sdk.runs.schedule import CosineSchedule
from unite_sdk.runs.settings import Precision, Rate, Settings, Share

PAPER_PROMPT = "A video of a person {}."
StageName = Literal["distill", "finetune", "selftrain"]
STAGES: tuple[StageName, ...] = ("distill", "finetune", "selftrain")
PaperRule = Literal["match_or_conf", "cons", "cons_or_conf", "cons_and_conf", "match_and_cons_or_conf"]


class StudentSettings(Settings):
    form: Literal["clip", "umt"] = "clip"
    weights: str | None = None
    """A name like `teacher` for `clip`, by default the teacher's; a checkpoint's path or URL for `umt`."""
    frames: int = Field(default=8, ge=2)
    size: int = Field(default=224, ge=32, multiple_of=16)
    drop_path: Rate = 0.1
    normalise_exposure: bool = True
    motion: bool = True
    trend: bool = True
    """Read how the frames change, with a head that is fitted before training. Otherwise, average them."""
    matrix_rate: Share = 0
    """The encoder's matrices learn at this share of the learning rate. At 0, only its norms and biases do."""


class ViewSettings(Settings):
    clips: PositiveInt = 4
    crops: PositiveInt = 3
    scored: PositiveInt = 3
    """How many of them the head, the pseudo-labels, the choice of model and the thresholds rest on."""


class FootageSettings(Settings):
    cut: bool = True
    """Cut long target recordings into windows."""
    max_windows: PositiveInt = 4000
    background: str | None = None
    """The source class that means "nothing is happening"."""
    find_background: bool = True
    """If none is named, take the classes with names such as `normal` or `not_fighting`."""


class StageSettings(CosineSchedule):
    micro_batch: PositiveInt = 8
    """The most clips in a forward pass; on a GPU, lowered until they fit. It leaves the result alone."""
    head_lr: PositiveFloat | None = None
    layer_decay: float = Field(default=1, gt=0, le=1)
    beta2: Rate = 0.95
    augmentation: Augmentation


class DistillSettings(StageSettings):
    domains: Literal["target", "source", "both"] = "target"
    layers: PositiveInt = 6
    mask_ratio: Rate = 0.8


class SelfTrainSettings(StageSettings):
    """`batch` and `augmentation` are the target's. Source clips are augmented as in stage 2."""

    source_share: PositiveFloat = 1
    """Source clips per target clip."""
    rule: Literal["fused"] | PaperRule = "fused"
    gamma: Share = 0.1
    threshold: Share = 0.5
    target_weight: float = Field(default=1, ge=0)
    mask_ratio: Rate = 0.8
    guided_masks: bool = True
    rounds: PositiveInt = 1
    flow: bool = True
    """Give optical flow a say in the `fused` rule."""
    average: bool = True
    """End halfway between the trained weights and the fitted, frozen model's."""
    class_shares: dict[str, Annotated[float, Field(ge=0)]] | None = None


class Config(Settings):
    preset: str
    seed: int = Field(default=0, ge=0)
    stages: tuple[StageName, ...] = STAGES
    """None of them, for `--quick`."""
    teacher: str
    prompt: str = PAPER_PROMPT
    prompts: dict[str, str | Annotated[list[str], Field(min_length=1)]] = Field(default_factory=dict)
    """Whole sentences for some classes, used instead of `prompt`."""
    describe_classes: bool = True
    """Add each bare name to its sentence, and describe a class such as `normal` as everyday scenes."""
    none_of_these: bool = True
    """Teach the model to tell its actions from everyday scenes, and from any negatives."""
    head_videos: PositiveInt = 20_000
    """The most source videos that the head is fitted on."""
    labels_weight: PositiveFloat = 3
    """How much a labelled target clip counts, in the head and in self-training."""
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
    finetune: StageSettings
    selftrain: SelfTrainSettings

    @field_validator("stages")
    @classmethod
    def _in_order(cls, stages: tuple[StageName, ...]) -> tuple[StageName, ...]:
        return tuple(stage for stage in STAGES if stage in stages)

    @property
    def takes_negatives(self) -> bool:
        return self.student.trend and self.none_of_these and self.footage.cut

    @field_validator("prompt")
    @classmethod
    def _has_slot(cls, prompt: str) -> str:
        if "{}" not in prompt:
            raise ValueError("it needs {} where the class name goes")
        return prompt
