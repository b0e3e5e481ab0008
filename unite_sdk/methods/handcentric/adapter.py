"""The hand-centric method from end to end."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unite_sdk.common.files import StrPath
from unite_sdk.common.progress import Steps, say
from unite_sdk.datasets.actions import find_actions
from unite_sdk.datasets.boxes import read_picture_boxes, read_video_boxes
from unite_sdk.errors import UniteError, UsageError, explained_failures
from unite_sdk.export.folder import save_model
from unite_sdk.methods.finish import export_model, finish, verdict
from unite_sdk.methods.handcentric.clips import Clips, SnippetCache
from unite_sdk.methods.handcentric.config import PRESETS
from unite_sdk.methods.handcentric.data import Vocabulary, fingerprint, read_clips
from unite_sdk.methods.handcentric.feature_files import FeatureFiles
from unite_sdk.methods.handcentric.job import HandJob, train_detector
from unite_sdk.methods.handcentric.submission import write_submission
from unite_sdk.methods.handcentric.system import Blueprint, Regions, System
from unite_sdk.methods.handcentric.ta3n import Ensemble
from unite_sdk.methods.run import Run
from unite_sdk.runs import claim
from unite_sdk.runs.inputs import CHECKPOINTS
from unite_sdk.runs.overrides import read_settings, resolve
from unite_sdk.runtime.inputs import SnippetInput
from unite_sdk.runtime.manifest import Manifest
from unite_sdk.runtime.metrics import summarise, summarise_actions
from unite_sdk.training.device import torch_device, training_precision
from unite_sdk.video.pixels import RESIZE
from unite_sdk.video.snippets import Snippets
from unite_sdk.video.views import Sampling

STEPS = ("extractors", "detector", "features", "align", "export")
_TITLES = {
    "read": "reading the inputs",
    "extractors": "training on the source's labels (extractors)",
    "detector": "training the hand detector (detector)",
    "features": "describing each clip (features)",
    "align": "aligning the source and the target (align)",
    "export": "writing the results (export)",
}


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
        plan = self._plan(chosen)
        with (
            explained_failures(),
            training_precision(self.config.precision),
            torch.random.fork_rng(devices=[]),
            Steps("Starting", {name: _TITLES[name] for name in plan}) as progress,
        ):
            self._find()
            with claim.claimed(self.out, self.config):
                progress.begin("read")
                self._read()
                if Run(self.out).is_finished:
                    Run(self.out).say_finished()
                self._run(plan, progress)
        return Run(self.out)

    def _plan(self, chosen: Sequence[str]) -> list[str]:
        """Those of the `chosen` steps that these inputs have, and the ones that they rest on."""
        planned = {
            "read": True,
            "extractors": "extractors" in chosen and not self.features,
            "detector": "detector" in chosen and self.hands and self.config.hand_features,
            "features": {"features", "align", "export"} & set(chosen),
            "align": {"align", "export"} & set(chosen),
            "export": "export" in chosen and not Run(self.out).is_finished,
        }
        return [name for name, is_planned in planned.items() if is_planned]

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
            heads=list(map(len, self._vocabulary.heads.values())),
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

    def _run(self, steps: Sequence[str], progress: Steps) -> None:
        job, labels = self._job, self._labels["source"]
        if "extractors" in steps:
            progress.begin("extractors")
            job.train_extractors(self._clips["source"], labels)
        if "detector" in steps:
            progress.begin("detector")
            train_detector(self.config, self._pictures, self._clips["target"].any_frame, job.folder, self.device)
        if "features" not in steps:
            return
        progress.begin("features")
        source, target = self._features("source"), self._features("target")
        if "align" not in steps:
            return
        progress.begin("align")
        ensemble = job.align(source, labels, target, self.config.ta3n.adapt)
        if self.submit:
            scores = job.classify(ensemble, self._features("test"))
            write_submission(self.out / "test.json", self._sets["test"].names, scores, self._vocabulary.heads)
        if "export" in steps:
            progress.begin("export")
            error = self._export(ensemble, job.classify(ensemble, target).argmax(axis=1)) if self._clips else None
            compared = (
                {"source_only": job.align(source, labels, target, False), "adapted": ensemble} if self.eval else {}
            )
            finish(self.out, self._report(compared) | {"export_error": error})

    def _features(self, name: str) -> Tensor:
        if self.features:
            return self._files.of(self._sets[name].names)
        if name in {"source", "target"}:
            return self._job.features(self._clips[name], name)
        return self._job.extract(self._clips[name], f"Features of the {name} set")

    def _export(self, ensemble: Ensemble, predicted: np.ndarray) -> str | None:
        job, target = self._job, self._clips["target"]
        manifest = Manifest(
            kind="handcentric",
            input=SnippetInput(snippets=target.cache.snippets),
            classes=self._vocabulary.classes,
            heads=self._vocabulary.heads if len(self._vocabulary.heads) > 1 else {},
            precisions=("fp32",),
            class_aliases=self._vocabulary.aliases,
            sampling=Sampling(self.config.frames, self.config.size, clips=1, crops=1),
            resize=RESIZE,
            architecture=job.blueprint.model_dump(),
        )
        model = save_model(self.out / "model", manifest, System(job.extractor, ensemble).state_dict())
        videos = [cached.video for cached in target.videos]
        return export_model(model, videos, predicted.tolist(), self.device, boxes=self._boxes)

    def _report(self, compared: dict[str, Ensemble]) -> dict[str, Any]:
        regions = None if self.features else self._job.blueprint.regions
        report = {"preset": self.config.preset, "classes": self._vocabulary.classes, "regions": regions}
        if not compared:
            return report | {"verdict": verdict({}, 0)}
        features = self._features("eval")
        results = {name: self._evaluate(self._job.classify(ensemble, features)) for name, ensemble in compared.items()}
        top1 = {name: result.get("action", result)["top1"] for name, result in results.items()}
        return report | {"accuracy": top1, "evaluation": results, "verdict": verdict(top1, len(features))}

    def _evaluate(self, probabilities: np.ndarray) -> dict[str, Any]:
        """Only here are the evaluation's labels used."""
        truth = self._labels["eval"].numpy()
        unreadable = len(self._sets["eval"].videos) - len(truth)
        if len(self._vocabulary.heads) > 1:
            return asdict(summarise_actions(probabilities, truth, self._vocabulary.heads, unreadable))
        return asdict(
            summarise(probabilities, truth[:, 0].tolist(), self._vocabulary.classes, unreadable, mean_views=1)
        )
