"""How frames are cached and augmented."""

from typing import Literal

from pydantic import Field, PositiveInt

from unite_sdk.runs.settings import Settings, Share


class CacheSettings(Settings):
    frames: PositiveInt = 32
    short_side: int = Field(default=256, ge=32)
    budget_gb: float = Field(default=50, ge=0)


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
