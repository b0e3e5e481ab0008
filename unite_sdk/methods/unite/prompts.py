"""Turn class names into sentences for CLIP."""

import re
from collections.abc import Sequence

from unite_sdk.datasets.classes import class_indices
from unite_sdk.methods.unite.config import Config
from unite_sdk.models.clip import Prompts

ORDINARY = ("a person walking", "people standing", "a person sitting", "people talking")
EVERYDAY: Prompts = tuple((sentence,) for sentence in (*ORDINARY, "an empty street", "an empty room"))
"""What a camera sees when none of the actions happens."""
_NOT_AN_ACTION = re.compile(
    r"(not|no|non) .+|non(violen|fight|fall).*|(normal|other|ordinary|background|negative|neutral)s?( \w+)?"
    r"|none|nothing|idle|misc|unknown|adl"
)


def words(name: str) -> str:
    """`GolfSwing`, `golf_swing` and `golf-swing` all give `golf swing`."""
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]", " ", name).lower().split())


def names_no_action(name: str) -> bool:
    """Such as `not_fighting` or `normal`, which say what a video is not. CLIP would read the first as `fighting`."""
    return _NOT_AN_ACTION.fullmatch(words(name)) is not None


def fill(template: str, classes: Sequence[str]) -> Prompts:
    return tuple((template.replace("{}", words(name)),) for name in classes)


def class_prompts(config: Config, classes: Sequence[str]) -> Prompts:
    prompts = list(fill(config.prompt, classes))
    if config.describe_classes:
        prompts = [
            ORDINARY if names_no_action(name) else (*sentence, words(name))
            for name, sentence in zip(classes, prompts, strict=True)
        ]
    for index, own in zip(class_indices(config.prompts, classes, {}), config.prompts.values(), strict=True):
        prompts[index] = (own,) if isinstance(own, str) else tuple(own)
    return tuple(prompts)
