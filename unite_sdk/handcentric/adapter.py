"""The hand-centric method from end to end."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unite_sdk import claim
from unite_sdk.errors import UniteError, UsageError
from unite_sdk.export.checks import spread_over_classes
from unite_sdk.export.folder import save_model
from unite_sdk.export.graphs import GraphExporter, attempt_export
from unite_sdk.failures import explained_failures
from unite_sdk.files import write_text
from unite_sdk.handcentric.clips import Clips, SnippetCache
from unite_sdk.handcentric.config import PRESETS
from unite_sdk.handcentric.data import Vocabulary, fingerprint, read_clips
from unite_sdk.handcentric.feature_files import FeatureFiles
from unite_sdk.handcentric.job import HandJob, train_detector
from unite_sdk.handcentric.report import accuracy_report
from unite_sdk.handcentric.submission import write_submission
from unite_sdk.handcentric.system import Blueprint, Regions, System
from unite_sdk.handcentric.ta3n import Ensemble
from unite_sdk.overrides import read_settings, resolve
from unite_sdk.progress import say
from unite_sdk.report.verdict import verdict
from unite_sdk.run import CHECKPOINTS, REPORT, Run
from unite_sdk.runtime.manifest import Manifest
from unite_sdk.training.device import torch_device, training_precision
from unite_sdk.video.actions import find_actions
from unite_sdk.video.boxes import read_picture_boxes, read_video_boxes
from unite_sdk.video.discovery import StrPath
from unite_sdk.video.pixels import RESIZE
from unite_sdk.video.snippets import Snippets
from unite_sdk.video.views import Sampling

STEPS = ("extractors", "detector", "features", "align", "export")


class HandCentricAdapter:
    """The arguments are those of `unite handcentric adapt`. Labels in `eval` are only reported on."""

    def __init__(
        self,
        source: StrPath,
        target: StrPath,
        out: StrPath = "runs/handcentric",
        *,
        hands: StrPath | None = None,
        boxes: StrPath | None = None,
        frames: StrPath | None = None,
        features: Sequence[StrPath] = (),
        eval: StrPath | None = None,
        submit: StrPath | None = None,
        preset: str = "auto",
        config: StrPath | None = None,
        settings: Mapping[str, Any] | None = None,
        device: str = "auto",
        seed: int | None = None,
    ) -> None:
        if bool(hands) + bool(boxes) + bool(features) > 1:
            raise UsageError("Pass only one of `--hands`, `--boxes` and `--features`.")
        self.source, self.target, self.out = (Path(path).expanduser() for path in (source, target, out))
        self.hands, self.boxes, self.frames = (
            Path(path).expanduser() if path else None for path in (hands, boxes, frames)
        )
        self.features, self.eval, self.submit = [Path(path).expanduser() for path in features], eval, submit
        self.device = torch_device(device)
        layers = read_settings(Path(config)) if config else {}, settings or {}, {} if seed is None else {"seed": seed}
        self.config = resolve(PRESETS, preset, "base" if self.device.type == "cuda" else "cpu", *layers)

    def fit(self, steps: str | Sequence[str] | None = None) -> Run:
        """Run the `steps`, by default all. What an earlier call finished is not done again."""
        chosen = STEPS if steps is None else steps.replace(" ", "").split(",") if isinstance(steps, str) else steps
        if unknown := set(chosen) - set(STEPS):
            raise UsageError(f"Unknown step {unknown.pop()!r}. Use {', '.join(STEPS)}.")
        with explained_failures(), training_precision(self.config.precision), torch.random.fork_rng(devices=[]):
            self._find()
            with claim.locked(self.out):
                claim.require_same_settings(self.out, self.config)
                self._read()
                if Run(self.out).is_finished:
                    Run(self.out).say_finished()
                self._run(chosen)
        return Run(self.out)

    def _find(self) -> None:
        """Every mistake that needs no decoding shows here."""
        config = self.config
        places = {"source": self.source, "target": self.target, "eval": self.eval, "test": self.submit}
        self._sets = {
            name: find_actions(place, name in {"source", "eval"}, self.frames)
            for name, place in places.items()
            if place
        }
        self._vocabulary = Vocabulary(self._sets["source"], self.source)
        self._labels = {name: self._vocabulary.labels(found) for name, found in self._sets.items() if found.labels}
        if self.submit and not (self._sets["test"].is_epic and self._sets["source"].is_epic):
            raise UsageError("`--submit` needs EPIC annotation files, for the source and for the test set.")
        self._pictures = read_picture_boxes(self.hands) if self.hands else {}
        self._boxes = read_video_boxes(self.boxes) if self.boxes else {}
        regions: Regions = "detector" if self.hands else "given" if self.boxes else "frame"
        if regions == "frame" and not self.features:
            say("With neither `--hands` nor `--boxes`, the hands' region is the whole frame.")
        blueprint = Blueprint(
            modalities=["rgb"] if config.flow == "none" else ["rgb", "flow"],
            regions=regions if config.hand_features else "none",
            heads=self._vocabulary.heads,
            adapts=config.ta3n.adapt,
            **config.model_dump(include={"backbone", "frames", "size", "detector"}),
            **config.ta3n.model_dump(include={"width", "members"}),
        )
        self._job = HandJob(config, blueprint, self.out / CHECKPOINTS, self.device)

    def _read(self) -> None:
        config, self._clips = self.config, dict[str, Clips]()
        if self.features:
            self._files = FeatureFiles(self.features, config.modalities, config.frames)
            identities = [self._sets[name].names for name in ("source", "target")]
        else:
            snippets = Snippets(config.frames, config.size, config.flow, config.flow_bound, bool(self.boxes))
            cache = SnippetCache(snippets, self._boxes, config.budget_gb)
            cache.protect([video for found in self._sets.values() for video in found.videos])
            for name, found in self._sets.items():
                self._clips[name], kept = read_clips(name, found, cache)
                if name == "test" and len(kept) < len(found.videos):
                    raise UniteError("A submission needs every test clip, and some are unreadable. Repair them.")
                if name in self._labels:
                    self._labels[name] = self._labels[name][kept]
            identities = [
                [cached.video.digest() for cached in self._clips[name].videos] for name in ("source", "target")
            ]
        files = [*self.features, *filter(None, (self.hands, self.boxes))]
        places = {"source": self.source, "target": self.target, "frames": self.frames, "boxes": self.boxes}
        claim.record_inputs(
            self.out, config, places, fingerprint(self._vocabulary, self._labels["source"], identities, files)
        )

    def _run(self, steps: Sequence[str]) -> None:
        job, labels = self._job, self._labels["source"]
        if "extractors" in steps and self._clips:
            job.train_extractors(self._clips["source"], labels)
        if "detector" in steps and job.blueprint.regions == "detector":
            train_detector(self.config, self._pictures, self._clips["target"].any_frame, job.folder, self.device)
        if not {"features", "align", "export"} & set(steps):
            return
        source, target = self._features("source"), self._features("target")
        if not {"align", "export"} & set(steps):
            return
        ensemble = job.align(source, labels, target, self.config.ta3n.adapt)
        if self.submit:
            scores = job.classify(ensemble, self._features("test"))
            write_submission(self.out / "test.json", self._sets["test"].names, scores, self._vocabulary.classes)
        if "export" in steps and not Run(self.out).is_finished:
            error = self._export(ensemble, job.classify(ensemble, target).argmax(axis=1)) if self._clips else None
            compared = (
                {"source_only": job.align(source, labels, target, False), "adapted": ensemble} if self.eval else {}
            )
            self._write_report(compared, error)
            if error:
                raise UniteError(error)

    def _features(self, name: str) -> Tensor:
        if self.features:
            return self._files.of(self._sets[name].names)
        if name in {"source", "target"}:
            return self._job.features(self._clips[name], name)
        return self._job.extract(self._clips[name], f"Features of the {name} set")

    def _export(self, ensemble: Ensemble, predicted: np.ndarray) -> str | None:
        job, target = self._job, self._clips["target"]
        manifest = Manifest(
            classes=self._vocabulary.classes,
            class_aliases=self._vocabulary.aliases,
            sampling=Sampling(self.config.frames, self.config.size, clips=1, crops=1),
            resize=RESIZE,
            architecture=job.blueprint.model_dump(),
            snippets=target.cache.snippets,
        )
        model = save_model(self.out / "model", manifest, System(job.extractor, ensemble).state_dict())
        videos = spread_over_classes([cached.video for cached in target.videos], predicted.tolist())
        exporter = GraphExporter(model, videos, str(self.device), are_spread=True, boxes=self._boxes)
        return attempt_export(self.out, exporter.export_defaults)

    def _write_report(self, compared: dict[str, Ensemble], export_error: str | None) -> None:
        """It goes last, because it marks the run as finished."""
        classes, report = self._vocabulary.classes, dict[str, Any](preset=self.config.preset, verdict=verdict(None))
        report |= {"classes": classes, "regions": None if self.features else self._job.blueprint.regions}
        report["export_error"] = export_error
        if compared:
            features, truth = self._features("eval"), self._labels["eval"].numpy()
            scores = {name: self._job.classify(ensemble, features) for name, ensemble in compared.items()}
            report |= accuracy_report(scores, truth, classes, len(self._sets["eval"].videos) - len(truth))
        write_text(self.out / REPORT, json.dumps(report, indent=2) + "\n")
