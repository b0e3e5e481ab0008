"""Build a run's networks from its config."""

from collections.abc import Sequence
from pathlib import Path

import torch

from unite_sdk.config import PAPER_PROMPT, Config
from unite_sdk.errors import UsageError
from unite_sdk.models.clip import Clip, clip_architecture
from unite_sdk.models.decoders import Decoders
from unite_sdk.models.encoder import Architecture
from unite_sdk.models.prompts import Prompts, class_prompts, fill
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


class Networks:
    """The student, stage 1's decoders, and the teacher in its three uses, which share one copy of the weights."""

    def __init__(self, config: Config, classes: Sequence[str], device: torch.device, downloads: Path) -> None:
        shape, teacher_shape = architectures(config)
        prompts, clip = class_prompts(config, classes), Clip(config.teacher, device)

        def teacher(size: int, prompts: Prompts, normalise_exposure: bool) -> Teacher:
            form = teacher_shape.model_copy(update={"size": size, "normalise_exposure": normalise_exposure})
            # UMT's decoders were trained against a CLIP that was fed ImageNet's statistics.
            network = Student(form, len(classes), statistics=shape.form).start_from(clip.weights(form, prompts))
            return Teacher(network, shape.grid).to(device)

        self.teacher = teacher(shape.size, prompts, shape.normalise_exposure)
        """Sees the student's clips, for features and masks."""
        self.labeller = teacher(teacher_shape.size, prompts, shape.normalise_exposure)
        """Sees clips at CLIP's own size, for zero-shot labels."""
        self.baseline = teacher(teacher_shape.size, fill(PAPER_PROMPT, classes), False)
        """The paper's zero-shot classifier, for the report."""

        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(config.seed)
            weights, decoders = _student_weights(config, shape, clip, prompts, downloads)
            self.student = Student(shape, len(classes)).start_from(weights).to(device)
            decoders = decoders or Decoders(shape, config.distill.layers, teacher_shape.embed_width)
        self.student.encoder.drop_path = config.student.drop_path
        self.decoders = decoders.to(device)


def _student_weights(
    config: Config, shape: Architecture, teacher: Clip, prompts: Prompts, downloads: Path
) -> tuple[dict[str, torch.Tensor], Decoders | None]:
    origin, layers = config.student.weights or config.teacher, config.distill.layers
    if shape.form == "umt":
        weights, decoders = load_umt(origin, shape, len(prompts), downloads)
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
