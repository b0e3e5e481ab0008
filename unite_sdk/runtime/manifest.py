"""The `model/` folder: all that a device needs."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from unite_sdk.common.files import StrPath, sha256, write_text
from unite_sdk.datasets.actions import Heads
from unite_sdk.errors import UniteError
from unite_sdk.runs.inputs import REPORT, read_inputs
from unite_sdk.runtime.inputs import ClipInput, SnippetInput
from unite_sdk.video.recordings import Windowing
from unite_sdk.video.views import Sampling

FORMAT_VERSION = 3
MANIFEST = "manifest.json"
WEIGHTS = "model.safetensors"
PRECISIONS = ("fp32", "fp16", "bf16", "int8", "fp8")
SERVED_NAME = "unite"
"""The model's name in the Open Inference Protocol, for our server and for Triton."""
ACTION = "action"
"""The measure of how likely it is that any of the model's actions happens."""
NOVELTY = "novelty"
"""The measure of how unlike the target a view looks."""


def graph_name(precision: str, fused: bool = False) -> str:
    """A `fused` graph has ONNX Runtime's own attention, and borrows the weights of the portable one.

    bf16 has no graph of its own: a runtime rounds the FP32 one as it loads it.
    """
    return f"model{'' if precision in ('fp32', 'bf16') else f'.{precision}'}{'.fused' if fused else ''}.onnx"


class ExportCheck(BaseModel):
    """How an exported file compared with the FP32 model on real videos."""

    videos: int
    classes: int
    max_difference: float
    """In one view's probabilities."""
    video_difference: float | None = None
    """In a video's probabilities. 95% of the videos are within it."""
    top1_agreement: float
    class_agreement: dict[str, float] = Field(default_factory=dict)
    views_per_second: float | None = None
    device: str | None = None


class EarlyExit(BaseModel):
    """`--fast` stops at this lead. The rest is what that did on the calibration videos."""

    lead: float
    videos: int
    agreement: float
    mean_views: float


class Calibration(BaseModel):
    """What `unite calibrate` set the thresholds for."""

    max_false_alarms: float
    """An hour."""
    hours: float
    """Of negatives."""
    original_thresholds: dict[str, float]


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    kind: str = "unite"
    """The method, which knows how to rebuild the network from `architecture`."""
    input: ClipInput | SnippetInput = Field(default=ClipInput(), discriminator="kind")
    classes: list[str] = Field(min_length=2)
    """The graph's outputs."""
    heads: Heads = Field(default_factory=dict)
    """Where the outputs are several softmaxes in a row, each one's name and classes."""
    measures: dict[str, int] = Field(default_factory=dict)
    """The graph's `view_measures`, in order, and how many numbers from 0 to 1 each has."""
    precisions: tuple[str, ...] = PRECISIONS
    """Those that the network can be written in."""
    class_aliases: dict[str, str]
    """The numbers that stood for classes in the source's list."""
    sampling: Sampling
    resize: Literal["swscale-area"]
    architecture: dict[str, Any]
    backbone: str | None = None
    """The CLIP weights that the network grew from."""
    teacher: str | None = None
    teacher_trust: float | None = None
    """From 0 to 1, how well the teacher did on the source."""
    prompts: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """By class, the sentences that the teacher labelled with."""
    early_exit: EarlyExit | None = None
    windowing: Windowing | None = None
    background: str | None = None
    """The class that means "nothing is happening"."""
    other_backgrounds: list[str] = Field(default_factory=list)
    """Further classes that are never events."""
    thresholds: dict[str, float] = Field(default_factory=dict)
    """By class, the confidence below which a window is uncertain."""
    calibration: Calibration | None = None
    novelty_limit: float | None = None
    """A camera whose median novelty is higher has drifted."""
    files: dict[str, str] = Field(default_factory=dict)
    """SHA-256 by file name."""
    checks: dict[str, ExportCheck] = Field(default_factory=dict)
    """By file name, or under `bf16`."""
    matches_fp32: list[str] = Field(default_factory=list)
    """The precisions that came so close to FP32 that a CPU may use them unasked."""
    only_precision: str | None = None
    """Set in a slim folder, which holds nothing but this precision's graph."""
    references: dict[str, list[list[float]]] = Field(default_factory=dict)
    """By precision, the answers that an engine must reproduce for the generated probe views."""

    @property
    def view_shape(self) -> tuple[int, int, int, int]:
        return self.sampling.frames, self.sampling.size, self.sampling.size, self.input.channels

    @property
    def actions(self) -> list[str]:
        """The classes that can be events."""
        return [name for name in self.classes if name != self.background and name not in self.other_backgrounds]

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """A back end's scores are the classes' probabilities and then the measures, along the last axis."""
        return scores[..., : len(self.classes)]

    def measured(self, scores: np.ndarray) -> dict[str, np.ndarray]:
        _, *parts = np.split(scores, list(accumulate([len(self.classes), *self.measures.values()]))[:-1], axis=-1)
        return dict(zip(self.measures, parts, strict=True))


class ModelFolder:
    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.manifest = path, manifest

    @classmethod
    def open(cls, place: StrPath) -> "ModelFolder":
        """`place` is a run folder or its `model/` folder."""
        root = Path(place).expanduser()
        path = next((folder for folder in (root, root / "model") if (folder / MANIFEST).is_file()), None)
        if path != root and read_inputs(root) and not (root / REPORT).exists():
            raise UniteError(f"{root} is an unfinished run. Repeat its `adapt` command to finish it.")
        if path is None:
            raise UniteError(f"{root} holds no model. Name a run folder or its model/ folder.")
        try:
            content = json.loads((path / MANIFEST).read_bytes())
            if content["format_version"] > FORMAT_VERSION:
                raise UniteError(
                    f"{path} has format version {content['format_version']}, and this release reads up to "
                    f"{FORMAT_VERSION}. Upgrade unite-sdk."
                )
            return cls(path, Manifest.model_validate(_migrated(content)))
        except (ValueError, KeyError, TypeError):
            raise UniteError(f"{path / MANIFEST} is damaged. Copy the model folder again.") from None

    def has(self, name: str) -> bool:
        return name in self.manifest.files and (self.path / name).is_file()

    def lacks(self, name: str) -> str:
        """What to say when the file is needed and is not here."""
        if name in self.manifest.files or (name == WEIGHTS and not self.manifest.only_precision):
            return f"{self.path} has no {name}. {_remedy(name)}"
        if only := self.manifest.only_precision:
            return f"{self.path} is a slim model, which holds only its {only} graph. Use the full model for this."
        precision = next(each for each in PRECISIONS if graph_name(each) == name)
        return f"{self.path} has no {precision} graph. Make one with `unite export --precision {precision}`."

    def verified(self, name: str) -> Path:
        """The path of a file whose content is what the manifest recorded."""
        if not self.has(name):
            raise UniteError(self.lacks(name))
        if sha256(self.path / name) != self.manifest.files[name]:
            raise UniteError(f"{self.path / name} is damaged: its hash is not the manifest's. {_remedy(name)}")
        return self.path / name

    @contextmanager
    def verifying(self, name: str) -> Iterator[Path]:
        """As `verified`, but the block loads the file meanwhile."""
        with ThreadPoolExecutor(1) as pool:
            hashing = pool.submit(self.verified, name)
            try:
                yield self.path / name
            finally:
                hashing.result()  # a damaged file is the better explanation of any failure in the block

    def record(self, *names: str) -> None:
        """Enter files that are now in the folder."""
        self.manifest.files |= {name: sha256(self.path / name) for name in names}
        self.save()

    def save(self) -> None:
        self.manifest.format_version = FORMAT_VERSION
        write_text(self.path / MANIFEST, self.manifest.model_dump_json(indent=2) + "\n")


def _migrated(content: dict[str, Any]) -> dict[str, Any]:
    """Before format 3, a model with `snippets` was hand-centric, and its heads showed only in its classes' names."""
    if not (snippets := content.pop("snippets", None)):
        return content
    heads: Heads = {}
    if len(content["architecture"]["heads"]) > 1:
        for output in content["classes"]:
            head, _, name = output.partition("/")
            heads.setdefault(head, []).append(name)
    return content | {
        "kind": "handcentric",
        "input": SnippetInput(snippets=snippets),
        "heads": heads,
        "precisions": ["fp32"],
    }


def _remedy(name: str) -> str:
    return "Copy the model folder again." if name == WEIGHTS else "Copy the model folder again, or run `unite export`."
