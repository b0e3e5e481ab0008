"""Lay a user's settings over a preset, and refuse wrong ones in plain words."""

import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from unite_sdk.datasets.text import read_text
from unite_sdk.errors import UsageError
from unite_sdk.runs.settings import Settings

Whole = TypeVar("Whole", bound=Settings)

# The keys below these are class names, which may hold dots.
_BY_CLASS = ("prompts", "selftrain.class_shares")


def resolve(presets: Mapping[str, Callable[[], Whole]], preset: str, default: str, *layers: Mapping[str, Any]) -> Whole:
    """Later layers win. Keys may be nested or dotted. Under `auto`, a layer may name the preset."""
    changes = {key: value for layer in layers for key, value in flatten(layer)}
    named = changes.pop("preset", "auto")
    if preset == "auto":
        preset = str(named) if named != "auto" else default
    if preset not in presets:
        raise UsageError(f"Unknown preset {preset!r}. Use auto, {', '.join(presets)}.")
    start = presets[preset]()
    values = start.model_dump()
    known = [key for key, _ in flatten(values)]
    for key, value in changes.items():
        table = next((name for name in _BY_CLASS if key.startswith(f"{name}.")), None)
        if (table or key) not in known:
            raise UsageError(f"Unknown setting {key!r}. Did you mean {_nearest(key, known)!r}?")
        *parents, leaf = (table or key).split(".")
        section = values
        for parent in parents:
            section = section[parent]
        section[leaf] = {**(section[leaf] or {}), key[len(table) + 1 :]: value} if table else value
    return _validate(type(start), values)


def read_settings(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UsageError(f"The settings file {path} does not exist.")
    settings = _parse_yaml(read_text(path), str(path)) or {}
    if not isinstance(settings, dict):
        raise UsageError(f"{path} must hold `key: value` lines.")
    return settings


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` pairs, with each value read as YAML."""
    settings = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UsageError(f"`--set {assignment}` needs a value: write KEY=VALUE.")
        settings[key.strip()] = value if key.strip() == "prompt" else _parse_yaml(value, f"`--set {assignment}`")
    return settings


def flatten(settings: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in settings.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping) and key not in _BY_CLASS:
            yield from flatten(value, f"{key}.")
        else:
            yield key, value


def _parse_yaml(text: str, origin: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.MarkedYAMLError as error:  # its own text quotes a piece of the line, which may be a password
        line = f", at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{origin} is not valid YAML: {error.problem}{line}.") from None
    except yaml.YAMLError as error:
        raise UsageError(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from None


def _nearest(key: str, known: list[str]) -> str:
    same_ending = [name for name in known if name.endswith(f".{key}")]
    return (same_ending or difflib.get_close_matches(key, known, n=1, cutoff=0))[0]


def _validate(kind: type[Whole], values: dict[str, Any]) -> Whole:
    if isinstance(values.get("stages"), str):
        values["stages"] = [stage.strip() for stage in values["stages"].split(",")]
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        alike = [problem for problem in error.errors() if problem["loc"][:2] == first["loc"][:2]]
        key = ".".join(part for part in first["loc"] if isinstance(part, str) and "[" not in part)
        reasons = "; or ".join(problem["msg"] for problem in alike if problem["input"] == first["input"])
        raise UsageError(f"The setting {key} cannot be {first['input']!r}. {reasons}.") from None
