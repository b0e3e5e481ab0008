"""Turn class names into sentences for CLIP."""

import re
from collections.abc import Sequence

from unite_sdk.datasets.classes import class_indices
from unite_sdk.methods.unite.config import Config
from unite_sdk.models.clip import Prompts


def words(name: str) -> str:
    """`GolfSwing`, `golf_swing` and `golf-swing` all give `golf swing`."""
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]", " ", name).lower().split())


def fill(template: str, classes: Sequence[str]) -> Prompts:
    return tuple((template.replace("{}", words(name)),) for name in classes)


def class_prompts(config: Config, classes: Sequence[str]) -> Prompts:
    prompts = list(fill(config.prompt, classes))
    for index, own in zip(class_indices(config.prompts, classes, {}), config.prompts.values(), strict=True):
        prompts[index] = (own,) if isinstance(own, str) else tuple(own)
    return tuple(prompts)
