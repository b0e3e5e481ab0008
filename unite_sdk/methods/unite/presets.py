"""The four presets, each a function that returns a whole config."""

from collections.abc import Callable, Mapping
from typing import Any

from unite_sdk.data.settings import CLEAN, Augmentation, CacheSettings
from unite_sdk.errors import UsageError
from unite_sdk.methods.unite.config import (
    Config,
    DistillSettings,
    FootageSettings,
    SelfTrainSettings,
    StageSettings,
    StudentSettings,
    ViewSettings,
)
from unite_sdk.runs.overrides import resolve

CLIP_B16 = "hf-hub:timm/vit_base_patch16_clip_224.openai"
X_CLIP = "hf-hub:microsoft/xclip-base-patch32"

_DISTILL_VIEW = Augmentation(crop="multi_scale")
_TRAINING_VIEW = Augmentation(crop="random", min_area=0.5, operations=2, magnitude=3)


def cpu() -> Config:
    config = _preset("cpu", StudentSettings(frames=4, drop_path=0), batch=8, max_epoch_steps=60)
    small = {"footage": FootageSettings(max_windows=400), "cache": CacheSettings(short_side=224), "head_videos": 1000}
    return config.model_copy(update=small)


def edge() -> Config:
    return _preset("edge", StudentSettings(drop_path=0), batch=16, max_epoch_steps=1000)


def base() -> Config:
    return _preset("base", StudentSettings(weights=CLIP_B16, drop_path=0), batch=16, max_epoch_steps=1000)


def _preset(name: str, student: StudentSettings, batch: int, max_epoch_steps: int) -> Config:
    """A frame has as few as 49 patches, so half stay visible: the paper's fifth would leave ten."""

    def schedule(epochs: float, min_steps: int) -> dict[str, Any]:
        length = {"epochs": epochs, "min_steps": min_steps, "max_steps": round(epochs * max_epoch_steps)}
        return length | {"batch": batch, "micro_batch": batch, "lr": 3e-4, "head_lr": 1e-4, "weight_decay": 0}

    masked = {"mask_ratio": 0.5}
    return Config.model_validate(
        {
            "preset": name,
            "teacher": X_CLIP,
            "student": student,
            "distill": schedule(0.5, 5) | masked | {"lr": 1e-4, "augmentation": _DISTILL_VIEW},
            "finetune": schedule(0.5, 5) | {"lr": 1e-4, "beta2": 0.999, "augmentation": _TRAINING_VIEW},
            "selftrain": schedule(4, 24) | masked | {"source_share": 0.25, "augmentation": _TRAINING_VIEW},
        }
    )


def paper() -> Config:
    """Tables 10 to 12."""
    return Config(
        preset="paper",
        teacher=CLIP_B16,
        describe_classes=False,
        none_of_these=False,
        balance_classes=False,
        select_model=False,
        student=StudentSettings(form="umt", normalise_exposure=False, motion=False, trend=False, matrix_rate=1),
        views=ViewSettings(scored=1),
        footage=FootageSettings(cut=False, find_background=False),
        cache=CacheSettings(frames=600),  # every frame of a 20-second video
        distill=DistillSettings(
            batch=256,
            micro_batch=64,
            epochs=50,
            lr=1.5e-4,
            min_lr=1e-5,
            warmup=0.2,
            augmentation=Augmentation(crop="multi_scale", flip=True),
        ),
        finetune=StageSettings(
            batch=28,
            micro_batch=28,
            epochs=50,
            steps=20_000,
            lr=2.5e-5,
            warmup=0.2,
            layer_decay=0.65,
            beta2=0.999,
            augmentation=Augmentation(
                crop="random", min_area=0.08, flip=True, operations=4, magnitude=7, harsh=True, erase=0.25
            ),
        ),
        selftrain=SelfTrainSettings(
            batch=20,
            micro_batch=20,
            epochs=20,
            steps=20_000,
            lr=1e-5,
            warmup=0.2,
            layer_decay=0.75,
            rule="match_or_conf",
            average=False,
            augmentation=CLEAN,
        ),
    )


PRESETS: dict[str, Callable[[], Config]] = {"cpu": cpu, "edge": edge, "base": base, "paper": paper}


def resolve_config(preset: str, has_gpu: bool, *layers: Mapping[str, Any]) -> Config:
    config = resolve(PRESETS, preset, "edge" if has_gpu else "cpu", *layers)
    if config.student.form == "umt" and not config.student.weights:
        raise UsageError(
            "The umt student starts from a UMT checkpoint, such as b16_ptk710_f8_res224.pth. "
            "Pass its path or URL with `--student-weights`."
        )
    return config
