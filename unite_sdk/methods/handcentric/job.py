"""The steps of a hand-centric run. Each keeps its result with the run, and finds those of earlier steps there."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from unite_sdk.common.progress import track
from unite_sdk.datasets.boxes import Box
from unite_sdk.errors import UniteError
from unite_sdk.methods.handcentric.clips import Clips
from unite_sdk.methods.handcentric.config import HandConfig
from unite_sdk.methods.handcentric.detector import HandDetector
from unite_sdk.methods.handcentric.detector_stages import SelfTrainDetector, TrainDetector
from unite_sdk.methods.handcentric.stages import TrainTa3n, TrainTsm, seed_torch
from unite_sdk.methods.handcentric.system import Blueprint, Extractor
from unite_sdk.methods.handcentric.ta3n import Ensemble
from unite_sdk.methods.handcentric.tsm import Tsm
from unite_sdk.models.student import as_clips
from unite_sdk.training.checkpoints import Checkpoints
from unite_sdk.training.device import autocast, training_precision
from unite_sdk.training.stage import Stage
from unite_sdk.training.storage import load_tensors, save_tensors
from unite_sdk.video.workers import map_ahead

_FRAMES_A_BATCH = 40
_VIDEOS_A_FILE = 1024


@dataclass
class HandJob:
    config: HandConfig
    blueprint: Blueprint
    folder: Path
    device: torch.device

    def train_extractors(self, source: Clips, labels: Tensor) -> None:
        config = self.config
        for modality in self.blueprint.modalities:
            seed_torch(config.seed, name := f"tsm-{modality}")
            tsm = Tsm(config.backbone, modality, config.pretrained).to(self.device)
            stage = partial(TrainTsm, name, tsm, source, labels, self.blueprint.heads, config)
            _load_or_train(config, self.folder, name, tsm, stage)

    @cached_property
    def extractor(self) -> Extractor:
        extractor = Extractor(self.blueprint)
        for modality, stream in extractor.streams.items():
            stream.load_state_dict(self._result_of(f"tsm-{modality}", "extractors"))
        if extractor.detector:
            extractor.detector.load_state_dict(self._result_of("detector", "detector"))
        return extractor.to(self.device).eval()

    def features(self, clips: Clips, name: str) -> Tensor:
        """Kept with the run, in files that an interruption does not lose."""
        parts = []
        for start in range(0, len(clips.videos), _VIDEOS_A_FILE):
            path = self.folder / f"features-{name}-{start}.safetensors"
            if not path.exists():
                part = Clips(clips.cache, clips.videos[start : start + _VIDEOS_A_FILE])
                save_tensors(path, {"features": self.extract(part, f"Features of the {name}")})
            parts.append(load_tensors(path)["features"])
        return torch.cat(parts)

    @torch.no_grad()
    def extract(self, clips: Clips, title: str) -> Tensor:
        """In FP16, which halves what a large set takes."""
        count, each, features = len(clips.videos), max(_FRAMES_A_BATCH // self.config.frames, 1), []
        batches = map_ahead(
            lambda start: np.stack([clips.centred(i) for i in range(count)[start : start + each]]),
            range(0, count, each),
        )
        for pixels in track(batches, title, count, each=each):
            with autocast(self.device):
                features.append(self.extractor(as_clips(torch.from_numpy(pixels).to(self.device))).half().cpu())
        return torch.cat(features)

    def align(self, source: Tensor, labels: Tensor, target: Tensor, adapts: bool) -> Ensemble:
        """Members differ in their initial weights and in the order of their batches."""
        members = []
        for number in range(self.blueprint.members):
            seed_torch(self.config.seed, name := f"{'ta3n' if adapts else 'source-only'}-{number}")
            member = self.blueprint.model_copy(update={"adapts": adapts}).ta3n(source.shape[2]).to(self.device)
            stage = partial(TrainTa3n, name, member, source, labels, target, self.config)
            _load_or_train(self.config, self.folder, name, member, stage)
            members.append(member)
        return Ensemble(members)

    @torch.no_grad()
    def classify(self, ensemble: Ensemble, features: Tensor) -> np.ndarray:
        return torch.cat([ensemble(part.to(self.device)).cpu() for part in features.split(512)]).numpy()

    def _result_of(self, name: str, step: str) -> dict[str, Tensor]:
        if not (path := self.folder / f"{name}.safetensors").exists():
            raise UniteError(f"The step {step} has not been run yet. Add it to `--steps`, or leave `--steps` out.")
        return load_tensors(path)


def train_detector(
    config: HandConfig,
    pictures: Mapping[Path, Sequence[Box]],
    draw_target: Callable[[np.random.Generator], np.ndarray],
    folder: Path,
    device: torch.device,
) -> HandDetector:
    """It needs no labelled clips, so it stands apart from the job."""
    seed_torch(config.seed, "detector")
    detector = HandDetector(config.backbone, config.detector, config.size, config.pretrained).to(device)
    kind = SelfTrainDetector if config.detector.adapt == "selftrain" else TrainDetector
    # On a CPU, bf16 saves it only a quarter of the time, and it then found fewer of the target's hands.
    with training_precision("fp32" if device.type == "cpu" else config.precision):
        _load_or_train(config, folder, "detector", detector, partial(kind, detector, pictures, draw_target, config))
    return detector


def _load_or_train(config: HandConfig, folder: Path, name: str, network: nn.Module, stage: Callable[[], Stage]) -> None:
    Checkpoints(folder, network).load_or_train(name, stage, config.checkpoint_seconds)
    network.eval()
