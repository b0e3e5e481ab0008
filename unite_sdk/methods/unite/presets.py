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
)
from unite_sdk.runs.overrides import resolve

CLIP_B16 = "hf-hub:timm/vit_base_patch16_clip_224.openai"
CLIP_B32 = "hf-hub:timm/vit_base_patch32_clip_224.openai"

_DISTILL_VIEW = Augmentation(crop="multi_scale")
_SOURCE_VIEW = Augmentation(crop="random", operations=4, magnitude=7, erase=0.25)
_TARGET_VIEW = Augmentation(crop="random", min_area=0.5, operations=2, magnitude=3)


def cpu() -> Config:
    """A frame has 25 patches here, so half stay visible: the paper's fifth would leave five."""
    return Config(
        preset="cpu",
        teacher=CLIP_B32,
        student=StudentSettings(frames=4, size=160, drop_path=0),
        footage=FootageSettings(max_windows=400),
        cache=CacheSettings(short_side=224),
        distill=DistillSettings(
            batch=8,
            epochs=1,
            min_steps=10,
            max_steps=100,
            lr=1e-5,
            mask_ratio=0.5,
            augmentation=_DISTILL_VIEW,
        ),
        finetune=StageSettings(
            batch=8,
            epochs=3,
            min_steps=40,
            max_steps=400,
            lr=2e-5,
            head_lr=2e-4,
            layer_decay=0.75,
            beta2=0.999,
            augmentation=_SOURCE_VIEW,
        ),
        selftrain=SelfTrainSettings(
            batch=8,
            source_share=0.5,
            epochs=5,
            min_steps=40,
            max_steps=600,
            lr=2e-5,
            head_lr=2e-4,
            layer_decay=0.75,
            mask_ratio=0.5,
            guided_masks=False,
            augmentation=_TARGET_VIEW,
        ),
    )


def edge() -> Config:
    return _for_gpu("edge", StudentSettings(weights=CLIP_B32), mask_ratio=0.6)


def base() -> Config:
    return _for_gpu("base", StudentSettings(), mask_ratio=0.8)


def _for_gpu(name: str, student: StudentSettings, mask_ratio: float) -> Config:
    shared = {"batch": 32, "micro_batch": 32, "epochs": 20, "min_steps": 100, "max_steps": 10_000}
    tuning = shared | {"lr": 2e-5, "head_lr": 2e-4, "layer_decay": 0.75}
    return Config.model_validate(
        {
            "preset": name,
            "teacher": CLIP_B16,
            "student": student,
            "distill": shared | {"lr": 1e-5, "mask_ratio": mask_ratio, "augmentation": _DISTILL_VIEW},
            "finetune": tuning | {"beta2": 0.999, "augmentation": _SOURCE_VIEW},
            "selftrain": tuning | {"mask_ratio": mask_ratio, "augmentation": _TARGET_VIEW},
        }
    )


def paper() -> Config:
    """Tables 10 to 12."""
    return Config(
        preset="paper",
        teacher=CLIP_B16,
        describe_classes=False,
        balance_classes=False,
        select_model=False,
        student=StudentSettings(form="umt", normalise_exposure=False, motion=False),
        footage=FootageSettings(cut=False),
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
            rounds=1,
            augmentation=CLEAN,
        ),
    )


PRESETS: dict[str, Callable[[], Config]] = {"cpu": cpu, "edge": edge, "base": base, "paper": paper}


def resolve_config(preset: str, has_gpu: bool, *layers: Mapping[str, Any]) -> Config:
    config = resolve(PRESETS, preset, "base" if has_gpu else "cpu", *layers)
    if config.student.form == "umt" and not config.student.weights:
        raise UsageError(
            "The umt student starts from a UMT checkpoint, such as b16_ptk710_f8_res224.pth. "
            "Pass its path or URL with `--student-weights`."
        )
    return config
