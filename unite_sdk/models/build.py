"""Build a run's networks from its config."""

from collections.abc import Sequence

import torch

from unite_sdk.config import PAPER_PROMPT, Config
from unite_sdk.errors import UsageError
from unite_sdk.files import cache_folder
from unite_sdk.models.clip import Clip, clip_architecture
from unite_sdk.models.decoders import Decoders
from unite_sdk.models.encoder import Architecture
from unite_sdk.models.prompts import Prompts, fill
from unite_sdk.models.student import Student
from unite_sdk.models.teacher import Teacher
from unite_sdk.models.umt import load_umt


def architectures(config: Config) -> tuple[Architecture, Architecture]:
    """The student's and the teacher's. A `umt` student has the teacher's dimensions."""
    settings, teacher = config.student, clip_architecture(config.teacher)
    has_own_clip = settings.form == "clip" and settings.weights
    origin = clip_architecture(str(settings.weights)) if has_own_clip else teacher
    student = origin.model_copy(update=settings.model_dump(exclude={"weights", "drop_path"}))
    if student.size % student.patch or student.size % teacher.patch:
        raise UsageError(f"student.size must be a multiple of the patch size, {max(student.patch, teacher.patch)}.")
    if config.distill.layers > min(student.depth, teacher.depth):
        raise UsageError(f"distill.layers cannot exceed the networks' {min(student.depth, teacher.depth)} layers.")
    return student, teacher


def build_teacher(
    clip: Clip, student: Architecture, prompts: Prompts, size: int | None = None, normalise_exposure: bool = True
) -> Teacher:
    """At CLIP's own size by default. Teachers from one `clip` share its weights."""
    changes = {"size": size or clip.shape.size, "normalise_exposure": normalise_exposure and student.normalise_exposure}
    shape = clip.shape.model_copy(update=changes)
    # UMT's decoders were trained against a CLIP that was fed ImageNet's statistics.
    network = Student(shape, len(prompts), statistics=student.form).start_from(clip.weights(shape, prompts))
    return Teacher(network, student.grid).to(clip.device)


class Networks:
    """The student, stage 1's decoders, and the teacher in its three uses."""

    def __init__(
        self, config: Config, shape: Architecture, clip: Clip, classes: Sequence[str], prompts: Prompts
    ) -> None:
        self.teacher = build_teacher(clip, shape, prompts, shape.size)
        """Sees the student's clips, for features and masks."""
        self.labeller = build_teacher(clip, shape, prompts)
        """Sees clips at CLIP's own size, for zero-shot labels."""
        self.baseline = build_teacher(clip, shape, fill(PAPER_PROMPT, classes), normalise_exposure=False)
        """The paper's zero-shot classifier, for the report."""

        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(config.seed)
            weights, decoders = _student_weights(config, shape, clip, prompts)
            self.student = Student(shape, len(classes)).start_from(weights).to(clip.device)
            decoders = decoders or Decoders(shape, config.distill.layers, clip.shape.embed_width)
        self.student.encoder.drop_path = config.student.drop_path
        self.decoders = decoders.to(clip.device)

    def compile(self) -> None:
        """The two networks that run in every step."""
        self.student.encoder.compile_blocks()
        self.teacher.network.encoder.compile_blocks()


def _student_weights(
    config: Config, shape: Architecture, teacher: Clip, prompts: Prompts
) -> tuple[dict[str, torch.Tensor], Decoders | None]:
    origin, layers = config.student.weights or config.teacher, config.distill.layers
    if shape.form == "umt":
        weights, decoders = load_umt(origin, shape, len(prompts), cache_folder() / "downloads")
        return weights, decoders if decoders and len(decoders.heads) == layers else None
    clip = teacher if origin == config.teacher else Clip(origin, torch.device("cpu"))
    weights = {key: tensor.clone() for key, tensor in clip.weights(shape, prompts).items()}
    if clip is not teacher:
        return weights, None
    # The student is the teacher so far, so the teacher's own projection maps between them.
    maps = {key: weights[key] for key in ("norm.weight", "norm.bias")}
    for index in range(layers):
        maps[f"heads.{index}.weight"] = weights["proj.weight"]
        maps[f"heads.{index}.bias"] = torch.zeros(shape.embed_width)
    return weights, Decoders(shape, layers, shape.embed_width).adopt(maps)
