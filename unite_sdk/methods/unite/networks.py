"""Build a run's networks from its config."""

from collections.abc import Sequence

import torch

from unite_sdk.errors import UsageError
from unite_sdk.methods.unite.config import PAPER_PROMPT, Config
from unite_sdk.methods.unite.presets import PRESETS
from unite_sdk.methods.unite.prompts import EVERYDAY, fill
from unite_sdk.methods.unite.stages.features import FrozenFeatures
from unite_sdk.methods.unite.start import Start
from unite_sdk.models.clip import Clip, Prompts, clip_architecture, plain_vit
from unite_sdk.models.decoders import Decoders
from unite_sdk.models.families import FAMILIES
from unite_sdk.models.protocols import Teacher
from unite_sdk.models.teacher import OpenClipTeacher, VitTeacher, ZeroShot
from unite_sdk.models.vit import Architecture


def guide_name(config: Config) -> str:
    """The CLIP whose tokens stage 1 matches. If the teacher can only label, it is the student's or the preset's."""
    weights = config.student.weights or ""
    is_clip = weights.startswith(("hf-hub:", "local-dir:"))
    if is_clip and config.student.trend:  # matching another network would move the features under the fitted head
        return weights
    if plain_vit(config.teacher):
        return config.teacher
    return weights if is_clip else PRESETS[config.preset]().teacher


def architectures(config: Config, start: Start | None = None) -> tuple[Architecture, Architecture]:
    """The student's and the guide's."""
    settings = config.student
    guide = clip_architecture(guide_name(config))
    if start:
        return start.architecture, guide
    origin = FAMILIES[settings.form].architecture_of(settings.weights or guide_name(config), guide)
    # Attending across frames costs a CLIP ten points until all its weights have been trained for it.
    attention = "frame" if settings.trend and settings.form == "clip" else "clip"
    chosen = settings.model_dump(exclude={"weights", "drop_path", "matrix_rate"})
    student = origin.model_copy(update=chosen | {"attention": attention})
    if student.size % student.patch or student.size % guide.patch:
        raise UsageError(f"student.size must be a multiple of the patch size, {max(student.patch, guide.patch)}.")
    if config.distill.layers > min(student.depth, guide.depth):
        raise UsageError(f"distill.layers cannot exceed the networks' {min(student.depth, guide.depth)} layers.")
    return student, guide


class Pretrained:
    """The CLIP models of a run, which are usually one."""

    def __init__(self, config: Config, device: torch.device, start: Start | None = None) -> None:
        self.start = start
        self.student, _ = architectures(config, start)
        self.teacher = Clip(config.teacher, device)
        self.guide = self.teacher if guide_name(config) == config.teacher else Clip(guide_name(config), device)

    def labeller(self, prompts: Prompts, normalises_exposure: bool = True) -> ZeroShot:
        """It sees clips at the teacher's own size."""
        normalises_exposure &= self.student.normalise_exposure
        guide = VitTeacher(self.guide, self.student, None, normalises_exposure)
        teacher: Teacher = guide
        if self.teacher is not self.guide and plain_vit(self.teacher.name):
            teacher = VitTeacher(self.teacher, self.student, None, normalises_exposure)
        elif self.teacher is not self.guide:
            teacher = OpenClipTeacher(self.teacher, guide, normalises_exposure)
        return ZeroShot(teacher, self.teacher.embed_prompts(prompts).to(self.teacher.device))


class Networks:
    """The student, stage 1's decoders, and the teacher in its three uses."""

    def __init__(self, config: Config, pretrained: Pretrained, classes: Sequence[str], prompts: Prompts) -> None:
        architecture = pretrained.student
        clip = pretrained.guide
        self.guide = VitTeacher(clip, architecture, architecture.size, architecture.normalise_exposure)
        """Sees the student's clips, for features and masks."""
        self.labeller = pretrained.labeller(prompts)
        self.baseline = pretrained.labeller(fill(PAPER_PROMPT, classes), normalises_exposure=False)
        """The paper's zero-shot classifier, for the report."""

        family = FAMILIES[architecture.form]
        self.start = pretrained.start
        layers = config.distill.layers
        weights = config.student.weights or clip.name
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(config.seed)
            if self.start:
                student, decoders = self.start.student(len(classes)), None
            else:
                student, decoders = family.pretrained(weights, architecture, clip, prompts, layers)
            widths = architecture.width, clip_architecture(clip.name).embed_width
            self.decoders = (decoders or Decoders(*widths, layers, family.encoder_class.norm_eps)).to(clip.device)
        self.student = student.to(clip.device)
        self.student.encoder.drop_path = config.student.drop_path
        for parameter in self.student.encoder.parameters():
            parameter.requires_grad_(parameter.ndim == 1 or config.student.matrix_rate > 0)

        self.frozen = FrozenFeatures(self.student, clip.device)
        is_from_weights = not self.start or self.start.grew_from(weights)
        self.students_prompts = family.prompt_directions(weights, clip, prompts) if is_from_weights else None
        has_everyday = is_from_weights and config.none_of_these
        self.everyday = family.prompt_directions(weights, clip, EVERYDAY) if has_everyday else None
        is_teachers = is_from_weights and weights == config.teacher
        is_students_twin = architecture.trend and is_teachers and config.selftrain.rule == "fused"
        self.teachers_projection = pretrained.teacher.projection if is_students_twin else None
        """Set if the teacher is the frozen student, whose features then give its embeddings for nothing."""

    def compile(self) -> None:
        """The two networks that run in every step."""
        self.student.encoder.compile_blocks()
        self.guide.encoder.compile_blocks()
