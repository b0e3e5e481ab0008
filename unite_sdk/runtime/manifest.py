"""The `model/` folder: all that a device needs."""

import hashlib
import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from unite_sdk.errors import UniteError
from unite_sdk.files import write_text
from unite_sdk.video.discovery import StrPath
from unite_sdk.video.recordings import Windowing
from unite_sdk.video.snippets import Snippets
from unite_sdk.video.views import Sampling

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
WEIGHTS = "model.safetensors"
PRECISIONS = ("fp32", "fp16", "int8", "fp8")
SERVED_NAME = "unite"
"""The model's name in the Open Inference Protocol, for our server and for Triton."""


def graph_name(precision: str, fused: bool = False) -> str:
    """A `fused` graph has ONNX Runtime's own attention, and borrows the weights of the portable one."""
    return f"model{'' if precision == 'fp32' else f'.{precision}'}{'.fused' if fused else ''}.onnx"


class ExportCheck(BaseModel):
    """How an exported file compared with the FP32 model on real videos."""

    videos: int
    classes: int
    max_difference: float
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


class Manifest(BaseModel):
    """Format 2 only added fields, all with defaults."""

    format_version: int = FORMAT_VERSION
    classes: list[str] = Field(min_length=2)
    class_aliases: dict[str, str]
    """The numbers that stood for classes in the source's list."""
    sampling: Sampling
    resize: Literal["swscale-area"]
    architecture: dict[str, Any]
    early_exit: EarlyExit | None = None
    windowing: Windowing | None = None
    background: str | None = None
    """The class that means "nothing is happening"."""
    thresholds: dict[str, float] = Field(default_factory=dict)
    """By class, the confidence below which a window is uncertain."""
    snippets: Snippets | None = None
    """Set in a hand-centric model, whose one view is made of these."""
    files: dict[str, str] = Field(default_factory=dict)
    """SHA-256 by file name."""
    checks: dict[str, ExportCheck] = Field(default_factory=dict)
    references: dict[str, list[list[float]]] = Field(default_factory=dict)
    """By precision, the answers that an engine must reproduce for the generated probe views."""

    @property
    def view_shape(self) -> tuple[int, int, int, int]:
        return self.sampling.frames, self.sampling.size, self.sampling.size, getattr(self.snippets, "channels", 3)

    @property
    def has_verbs_and_nouns(self) -> bool:
        return len(self.architecture.get("heads", ())) > 1 if self.snippets else False


class ModelFolder:
    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.manifest = path, manifest

    @classmethod
    def open(cls, place: StrPath) -> "ModelFolder":
        """`place` is a run folder or its `model/` folder."""
        root = Path(place).expanduser()
        path = next((folder for folder in (root, root / "model") if (folder / MANIFEST).is_file()), None)
        if path is None:
            raise UniteError(
                f"{root} holds no model. Name a run folder or its model/ folder; "
                "an unfinished run continues when its `unite adapt` command is repeated."
            )
        try:
            content = json.loads((path / MANIFEST).read_bytes())
            if content["format_version"] > FORMAT_VERSION:
                raise UniteError(
                    f"{path} has format version {content['format_version']}, and this release reads up to "
                    f"{FORMAT_VERSION}. Upgrade unite-sdk."
                )
            return cls(path, Manifest.model_validate(content))
        except (ValueError, KeyError, TypeError):
            raise UniteError(f"{path / MANIFEST} is damaged. Copy the model folder again.") from None

    def has(self, name: str) -> bool:
        return name in self.manifest.files and (self.path / name).is_file()

    def verified(self, name: str) -> Path:
        """The path of a file whose content is what the manifest recorded."""
        remedy = "Copy the model folder again" + (", or run `unite export`." if name != WEIGHTS else ".")
        if not self.has(name):
            raise UniteError(f"{self.path} has no {name}. {remedy}")
        if sha256(self.path / name) != self.manifest.files[name]:
            raise UniteError(f"{self.path / name} is damaged: its hash is not the manifest's. {remedy}")
        return self.path / name

    def record(self, name: str, check: ExportCheck | None = None) -> None:
        """Enter a file that is now in the folder."""
        self.manifest.files[name] = sha256(self.path / name)
        if check:
            self.manifest.checks[name] = check
        self.save()

    def save(self) -> None:
        self.manifest.format_version = FORMAT_VERSION
        write_text(self.path / MANIFEST, self.manifest.model_dump_json(indent=2) + "\n")


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
