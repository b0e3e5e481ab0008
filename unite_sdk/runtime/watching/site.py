"""`--site`: a YAML file of cameras, what each is to watch, and which actions are events."""

import difflib
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import yaml
from pydantic import BeforeValidator, Field, PlainValidator, ValidationError

from unite_sdk.common.urls import looks_like_url
from unite_sdk.datasets.classes import class_key
from unite_sdk.datasets.text import read_text
from unite_sdk.errors import UsageError
from unite_sdk.runs.settings import Settings
from unite_sdk.runtime.watching.rules import Rule
from unite_sdk.video.areas import Coverage, Polygon
from unite_sdk.video.streams import Source

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_COMPLAINTS = {
    "missing": "it is missing",
    "dict_type": "it must be indented `name: value` lines",
    "model_type": "it must be indented `key: value` lines",
    "list_type": "it must be a list: lines that start with `- `, or items in [brackets]",
    "string_type": "it must be one piece of text",
    "float_parsing": "it must be a plain number, such as 0.8 or 30",
    "too_short": "it is empty",
    "string_too_short": "it is empty",
}


def _polygon(given: Any) -> Polygon:
    def numbers(value: Any) -> Any:
        if isinstance(value, list):
            return [numbers(each) for each in value]
        try:
            return float(value)
        except (TypeError, ValueError):
            return value

    return Polygon.of(numbers(given))


Area = Annotated[Polygon, PlainValidator(_polygon)]


class Camera(Settings):
    url: str = Field(min_length=1)
    ca_file: str | None = None
    masks: list[Area] = Field(default_factory=list)
    zones: list[Area] = Field(default_factory=list)


class _Content(Settings):
    cameras: dict[
        str, Annotated[Camera, BeforeValidator(lambda url: {"url": url} if isinstance(url, str) else url)]
    ] = Field(default_factory=dict)
    rules: list[Rule] = Field(default_factory=list)


_SECTIONS: dict[str | int, type[Settings]] = {"cameras": Camera, "rules": Rule}


class Site:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            content = _Content.model_validate(self._load())
        except ValidationError as error:
            raise self._error(_complaint(error)) from None
        self._rules = content.rules
        self.sources = [self._source(name, camera) for name, camera in content.cameras.items()]

    def rules(self, sources: Sequence[Source], classes: Sequence[str]) -> dict[str, dict[str, Rule]] | None:
        """By source and class, the first rule that covers them. None if there are no rules."""
        if not self._rules:
            return None
        found: dict[str, dict[str, Rule]] = {source.name: {} for source in sources}
        for number, rule in enumerate(self._rules, 1):
            cameras = self._known(rule.cameras, list(found), f"rule {number}", "camera")
            labels = self._known(rule.classes, classes, f"rule {number}", "class")
            free = [(camera, label) for camera in cameras for label in labels if label not in found[camera]]
            if not free:
                raise self._error(f"rule {number} would never apply, since the first rule that fits wins. Move it up")
            for camera, label in free:
                found[camera][label] = rule
        return found

    def _known(self, names: list[str] | None, known: Sequence[str], place: str, kind: str) -> Sequence[str]:
        if names is None:
            return known
        by_key = {class_key(name): name for name in known}
        for name in names:
            if class_key(name) not in by_key:
                raise self._error(f"{place}: there is no {kind} {name!r}. {_advice(name, known)}")
        return [name if name in known else by_key[class_key(name)] for name in names]

    def _load(self) -> Any:
        if not self._path.is_file():
            raise UsageError(f"The site file {self._path} does not exist. Check the path.")
        try:
            content = yaml.load(read_text(self._path), _TextLoader)
        except yaml.YAMLError as error:  # its own text quotes the line, which may hold a password
            mark = getattr(error, "problem_mark", None)
            place = f"line {mark.line + 1}" if mark else "it"
            if isinstance(error, _Repeat):
                raise self._error(f"{place} repeats {error.problem!r}. Keep one, or rename it") from None
            remedy = "Indent with plain spaces, and put URLs in quotes"
            raise self._error(f"{place} is not valid YAML. {remedy}") from None
        if not isinstance(content, dict):
            raise self._error("it must start with `cameras:` or `rules:`")
        return content

    def _source(self, name: str, camera: Camera) -> Source:
        url = self._filled(camera.url, name)
        if not looks_like_url(url) and not url.isdecimal():
            url = str(self._beside(url))
        source = replace(Source.of(url, name), coverage=Coverage(tuple(camera.masks), tuple(camera.zones)))
        return replace(source, ca_file=self._beside(self._filled(camera.ca_file, name))) if camera.ca_file else source

    def _beside(self, path: str) -> Path:
        return self._path.parent / Path(path).expanduser()

    def _filled(self, text: str, camera: str) -> str:
        """With each `${NAME}` taken from the environment, and percent-encoded in a password or a query."""

        def value(variable: re.Match[str]) -> str:
            if not (found := os.environ.get(variable[1])):
                raise self._error(f"camera {camera!r} needs the environment variable {variable[1]}. Set it")
            before, after = text[: variable.start()], text[variable.end() :]
            is_secret = "://" in before and "@" in after and before.endswith((":", "/"))
            is_setting = "?" in before and before.endswith("=")
            return quote(found, safe="", errors="surrogateescape") if is_secret or is_setting else found

        return _VARIABLE.sub(value, text)

    def _error(self, complaint: str) -> UsageError:
        return UsageError(f"{self._path}: {complaint}{'' if complaint.endswith('?') else '.'}")


class _Repeat(yaml.MarkedYAMLError):
    pass


class _TextLoader(yaml.BaseLoader):
    """Every value is text, so that a camera may be called `010` and a class `no`. No key hides an earlier one."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        seen = set()
        for key, _ in node.value:
            if key.value in seen:
                raise _Repeat(problem=key.value, problem_mark=key.start_mark)
            seen.add(key.value)
        return mapping


def _complaint(error: ValidationError) -> str:
    """It quotes no value, which could be a secret."""
    problems = error.errors()
    problem = next((each for each in problems if each["type"] == "extra_forbidden"), problems[0])
    path = problem["loc"]
    if problem["type"] == "extra_forbidden":
        *parents, key = path
        section = _SECTIONS[parents[0]] if parents else _Content
        return f"{_place(parents)}unknown key {key!r}. {_advice(str(key), section.model_fields)}"
    message = problem["msg"].removeprefix("Value error, ").replace("Input should", "it must")
    return _place(path) + _COMPLAINTS.get(problem["type"], message)


def _place(path: Sequence[str | int]) -> str:
    """As in `camera 'door', mask 2: `."""
    words: list[str] = []
    for depth, part in enumerate(path):
        if isinstance(part, int):
            words[-1] = f"{words[-1].removesuffix('es' if words[-1] == 'classes' else 's')} {part + 1}"
        elif depth == 1:
            words[-1] = f"camera {part!r}"
        else:
            words.append(part)
    return f"{', '.join(words)}: " if words else ""


def _advice(name: str, known: Collection[str]) -> str:
    if near := difflib.get_close_matches(name, known, n=1):
        return f"Did you mean {near[0]!r}?"
    return f"Use {', '.join(known)}"
