"""Turn class names into sentences for CLIP."""

import re
from collections.abc import Sequence

from unite_sdk.datasets.classes import class_indices
from unite_sdk.methods.unite.config import Config
from unite_sdk.models.clip import Prompts

ORDINARY = ("a person walking", "people standing", "a person sitting", "people talking")
_EVERYDAY = (
    "a person walking; people walking; people walking past each other; a person standing; people standing; "
    "a person sitting; people talking; people waiting in line; a person running; a person riding a bicycle; "
    "a person carrying a bag; people shopping; a person using a phone; a person working at a desk; "
    "a person opening a door; a person climbing stairs; a person eating or drinking; a person cleaning; "
    "a crowd of people; a person crossing the street; a person entering a room; a hand picking up an object; "
    "an empty street; an empty room; an empty corridor; a car park; cars driving; a parked car; "
    "trees moving in the wind; rain or snow; an animal; objects on a table; a machine running; a screen; "
    "shadows and changing light; a dark, noisy picture"
)
EVERYDAY: Prompts = tuple((scene, f"A video of {scene}.") for scene in _EVERYDAY.split("; "))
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
