"""Tell a folder of splits, such as `train` and `test`, from a folder of classes."""

import re
from collections.abc import Mapping

from unite_sdk.datasets.tables import words_of

_SPLITS = (
    "train training trainval val valid validate validation test testing eval evaluation dev devel holdout heldout "
    "entrenamiento prueba validación treino teste entrainement entraînement apprentissage validierung "
    "训练 测试 验证 训练集 测试集 验证集"
).replace(" ", "|")
# These also name actions, so they count only with a number, or with class folders inside.
_PARTS = "split|fold|part|set|subset|batch|source|target|labell?ed|unlabell?ed|seen|unseen"
_FILLERS = r"sets?|splits?|data|dataset|videos?|vids|clips?|files|frames|rgb|\d"
_SPLIT_NAME = re.compile(rf"(?:{_FILLERS})*({_SPLITS})(?:{_FILLERS})*|((?:split|fold)\d+)")
_SPLIT_WORD = re.compile(_SPLITS)
_PART_WORD = re.compile(f"{_SPLITS}|{_PARTS}")
_VIEW = re.compile(r"\d|cam|day|night", re.IGNORECASE)


def find_splits(folders: Mapping[str, set[str]]) -> list[str]:
    """Those of the folders that are splits, given the names of each one's sub-folders. A class may be `train`."""
    words = {name: words_of(name) for name in folders}
    plain = [name for name in folders if _SPLIT_NAME.fullmatch("".join(words[name]))]
    if len(plain) > 1 or len(plain) == len(folders):
        return plain

    # Such as `ucf_train` and `ucf_test`.
    by_rest: dict[tuple[str, ...], list[str]] = {}
    for name in folders:
        rest = tuple(word for word in words[name] if not _SPLIT_WORD.fullmatch(word))
        if len(rest) < len(words[name]):
            by_rest.setdefault(rest, []).append(name)
    if alike := next((names for names in by_rest.values() if len(names) > 1), None):
        return alike

    def holds_classes(name: str) -> bool:
        elsewhere = {inner for other, inners in folders.items() if other != name for inner in (other, *inners)}
        return any(not _VIEW.search(inner) and not _SPLIT_NAME.fullmatch(inner) for inner in folders[name] & elsewhere)

    suspects = [name for name in folders if name in plain or any(map(_PART_WORD.fullmatch, words[name]))]
    # Among many classes, `weight_training/front` and `jump/front` share a camera, not a class.
    return [name for name in suspects if holds_classes(name) and (name in plain or 2 * len(suspects) >= len(folders))]


def shared_subfolders(folders: Mapping[str, set[str]]) -> list[str]:
    """Names that every folder has inside it, and that could as well be the classes."""
    shared = set.intersection(*folders.values()) if len(folders) > 1 else set()
    return sorted(name for name in shared if not _VIEW.search(name))
