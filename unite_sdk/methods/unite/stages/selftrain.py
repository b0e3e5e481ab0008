"""Stage 3: collaborative self-training on masked target clips, with the source loss beside it."""

import math
from bisect import bisect_right

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from unite_sdk.data.batches import Batch
from unite_sdk.data.loader import Stream
from unite_sdk.data.settings import CLEAN
from unite_sdk.methods.unite.config import Config, PaperRule
from unite_sdk.methods.unite.stages.base import StudentStage
from unite_sdk.methods.unite.stages.finetune import Finetune
from unite_sdk.methods.unite.stages.job import Job
from unite_sdk.methods.unite.stages.pseudolabels import PseudoLabels, match_or_conf, with_consistency
from unite_sdk.models.masks import deal_visible, movement

_SELECTED_SHARE = 0.8


def target_loss(logits: Tensor, labels: PseudoLabels) -> Tensor:
    """Second term of Eq. 6: confidence-weighted cross-entropy, averaged over the whole batch."""
    losses = F.cross_entropy(logits, labels.classes, reduction="none")
    return (labels.selected * labels.confidence * losses).mean()


def round_starts(config: Config, targets: int, has_start: bool = False) -> dict[int, str]:
    """The first step of each round, and the name of its checkpoint."""
    steps, rounds = config.selftrain.total_steps(targets), config.selftrain.rounds
    starts = sorted({steps * index // rounds for index in range(rounds)})
    return {step: f"selftrain-{step}" if step else first_checkpoint(config, has_start) for step in starts}


def first_checkpoint(config: Config, has_start: bool) -> str:
    """The name of the student before self-training."""
    untrained = "quick" if config.student.trend or has_start else "initial"
    return [untrained, *(stage for stage in config.stages if stage != "selftrain")][-1]


class SelfTrain(StudentStage):
    name = "selftrain"

    def __init__(self, job: Job) -> None:
        config, domains = job.config, job.domains
        self._job = job
        self._settings = config.selftrain
        super().__init__(job, config.selftrain, len(domains.target.videos))
        self._loader = domains.target
        self._target = Stream(domains.target, self.name, config.selftrain.augmentation)
        self._source = Finetune(job, "selftrain/source") if job.data.source else None
        self._rounds = round_starts(config, len(domains.target.videos), bool(job.networks.start))
        self._round = -1
        device = domains.target.device
        self._may_be_action = ~(job.rejection.idle | job.rejection.unfamiliar).to(device)
        self._given = torch.full((len(domains.target.videos),), -1, device=device)
        self._given[list(job.data.given)] = torch.tensor(list(job.data.given.values()), dtype=torch.long, device=device)
        teacher = job.scorer.teacher
        self._zero_shot = teacher.probabilities.to(device)
        self._attention = None if teacher.attention is None else teacher.attention.to(device)

    def before_step(self, step: int) -> None:
        """At the start of a round, or on resuming within one, take the scores of that round's student."""
        starts = list(self._rounds)
        if (current := bisect_right(starts, step) - 1) == self._round:
            return
        self._round = current
        job = self._job
        checkpoint = self._rounds[starts[current]]
        if step == starts[current] and not job.checkpoints.has(checkpoint):
            job.checkpoints.save(checkpoint)
        if self._settings.rule == "fused":
            student = job.scorer.student(checkpoint).probabilities
            if job.has_quick:  # the frozen model keeps half of the say, so that errors cannot snowball
                student = (student + job.scorer.student("quick").probabilities) / 2
            labels = job.rejection.label(student, job.other_opinions, job.shares, _SELECTED_SHARE)
            labels = labels.pinned(self._given.cpu(), job.config.labels_weight)
            self._is_selected = labels.selected.numpy()
            self._fused = PseudoLabels(*(column.to(self._loader.device) for column in labels))

    def load(self, samples: range) -> dict[str, Batch]:
        first, stop = (math.floor(edge * self._settings.source_share) for edge in (samples.start, samples.stop))
        batches = {"target": self._target.load(samples)}
        if self._source and stop > first:
            batches |= self._source.load(range(first, stop))
        if self._settings.rule != "fused" and self._settings.augmentation != CLEAN:
            batches["clean"] = self._loader.clean(batches["target"].videos.tolist())
        return batches

    def losses(self, **batches: Batch) -> dict[str, Tensor]:
        """Eq. 6."""
        target = batches["target"]
        with torch.no_grad():
            labels = self._pseudo_labels(batches.get("clean", target))
        torch.clear_autocast_cache()  # weights that were rounded without gradients would get none below
        on_target = self._on_target(target, labels)
        on_source = torch.zeros_like(on_target)
        if self._source and "source" in batches:  # a micro-batch may get more or less than its share of the source
            weight = len(batches["source"].indices) / (self._settings.source_share * len(target.indices))
            on_source = weight * self._source.losses(**batches)["loss"]
        return {
            "loss": on_source + self._settings.target_weight * on_target,
            "source_loss": on_source,
            "target_loss": on_target,
            "selected": labels.selected.float().mean(),
        }

    def _on_target(self, target: Batch, labels: PseudoLabels) -> Tensor:
        """Where the host knows which clips are selected, the others are never augmented or run."""
        count = len(target.videos)
        if self._settings.rule == "fused":
            if not len(rows := np.flatnonzero(self._is_selected[target.videos])):
                return 0 * self.student.head.bias.sum()  # a loss that can still be differentiated
            target = target.subset(rows)
            labels = self._fused.at(target.indices)
        clips = target.clips()
        logits = self.student(clips, self.visible(target, clips), target.path_draws)
        return len(clips) / count * target_loss(logits, labels)

    @torch.no_grad()
    def visible(self, target: Batch, clips: Tensor) -> Tensor:
        """The patches that the student gets to see."""
        return self._sample_visible(self._guide(target, clips), target.mask_draws, self._settings.mask_ratio)

    def _pseudo_labels(self, clean: Batch) -> PseudoLabels:
        if self._settings.rule == "fused":
            return self._fused.at(clean.indices)
        labels = self._by_the_papers_rule(self._settings.rule, clean)
        labels = labels._replace(selected=labels.selected & self._may_be_action[clean.indices])
        return labels.pinned(self._given[clean.indices], self._job.config.labels_weight)

    def _by_the_papers_rule(self, rule: PaperRule, clean: Batch) -> PseudoLabels:
        settings, clips = self._settings, clean.clips()
        student, teacher = self.student(clips).softmax(dim=1), self._zero_shot[clean.indices]
        if rule == "match_or_conf":
            return match_or_conf(student, teacher, settings.gamma)
        assert self._attention is not None
        masks = deal_visible(self._attention[clean.indices], settings.mask_ratio)
        masked = torch.stack([self.student(clips, visible).argmax(dim=1) for visible in masks])
        consistent = (masked == student.argmax(dim=1)).all(dim=0)
        return with_consistency(rule, student, teacher, consistent, settings.gamma, settings.threshold)

    def _guide(self, target: Batch, clips: Tensor) -> Tensor | None:
        """Where the view that gets masked moves, or else the teacher's attention on it."""
        if not self._settings.guided_masks:
            return None
        if self.student.trend:
            return movement(clips, self.student.architecture.grid)
        if self._settings.augmentation == CLEAN and self._attention is not None:
            return self._attention[target.indices]
        return self._job.networks.guide(clips, cls_only=True)[1]
