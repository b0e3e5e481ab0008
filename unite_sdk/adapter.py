"""UNITE from end to end: two sets of videos in, an exported model and a report out."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from unite_sdk import claim
from unite_sdk.config import Config
from unite_sdk.data.cache import FrameCache
from unite_sdk.data.dataset import Dataset, Listing
from unite_sdk.errors import UniteError, UsageError
from unite_sdk.export.checks import spread_over_classes
from unite_sdk.export.folder import save_model
from unite_sdk.export.graphs import GraphExporter, attempt_export
from unite_sdk.failures import explained_failures
from unite_sdk.models.build import architectures
from unite_sdk.models.prompts import class_prompts
from unite_sdk.overrides import read_settings, resolve_config
from unite_sdk.progress import duration, say
from unite_sdk.report.accuracy import LabelledCheck
from unite_sdk.report.build import write_report
from unite_sdk.run import CHECKPOINTS, Run
from unite_sdk.runs.inputs import Places
from unite_sdk.runtime.manifest import ModelFolder
from unite_sdk.stages.distill import Distill
from unite_sdk.stages.finetune import Finetune
from unite_sdk.stages.job import Job
from unite_sdk.stages.selection import Selection, select
from unite_sdk.stages.selftrain import SelfTrain, expected_shares, round_starts
from unite_sdk.training import team
from unite_sdk.training.device import can_compile, device_name, torch_device, training_precision
from unite_sdk.training.estimate import estimate_seconds, forward_flops
from unite_sdk.training.launch import launch
from unite_sdk.training.stage import Stage
from unite_sdk.video.discovery import StrPath

STAGES: dict[str, Callable[[Job], Stage]] = {"distill": Distill, "finetune": Finetune, "selftrain": SelfTrain}
_WORTH_COMPILING_SECONDS = 600


class Adapter:
    """Adapts a model from the labelled `source` to the unlabelled `target`.

    The arguments are those of `unite adapt`. `settings` is `--set`, with dotted or nested keys, and
    wins over the `config` file, which wins over the preset. Labels in `eval` are only reported on.
    """

    def __init__(
        self,
        source: StrPath | Sequence[StrPath],
        target: StrPath,
        out: StrPath = "runs/adapt",
        *,
        preset: str = "auto",
        eval: StrPath | None = None,
        classes: StrPath | None = None,
        stages: str | Sequence[str] | None = None,
        config: StrPath | None = None,
        settings: Mapping[str, Any] | None = None,
        student_weights: StrPath | None = None,
        device: str = "auto",
        gpus: int = 1,
        seed: int | None = None,
        background: str | None = None,
    ) -> None:
        self.target, self.out = Path(target).expanduser(), Path(out).expanduser()
        self.source: Path | list[Path] = (
            Path(source).expanduser()
            if isinstance(source, str | PathLike)
            else [Path(each).expanduser() for each in source]
        )
        self.eval, self.classes = eval, classes
        self.device, self.gpus = torch_device(device), gpus
        if gpus < 1 or (gpus > 1 and ":" in device):
            raise UsageError("`--gpus N` takes the first N GPUs. Choose which those are with CUDA_VISIBLE_DEVICES.")
        if gpus > 1 and device != "cpu":
            torch_device(f"cuda:{gpus - 1}")
        weights = student_weights and str(student_weights)
        named = {"stages": stages, "seed": seed, "student.weights": weights, "footage.background": background}
        self.config: Config = resolve_config(
            preset,
            self.device.type == "cuda",
            read_settings(Path(config)) if config else {},
            settings or {},
            {key: value for key, value in named.items() if value is not None},
        )

    def fit(self) -> Run:
        """Train, export and report. An interrupted run resumes; a finished one is returned as it is."""
        run, config, started = Run(self.out), self.config, time.monotonic()
        if self.gpus > 1 and not team.is_launched():
            launch(self.fit, self.gpus)
            return run
        with explained_failures(), training_precision(config.precision):
            listing = Listing.find(self.source, self.target, self.classes)
            labelled = LabelledCheck(self.eval, listing) if self.eval else None
            self._check_class_names(listing)
            with claim.locked(self.out) if team.is_lead() else nullcontext():
                with team.joined(self.device) as device:
                    data = self._read(listing)
                    if run.is_finished:
                        run.say_finished()
                        return run
                    job = self._prepare(data, device)
                    for stage in config.stages:
                        job.snapshots.reach(stage, partial(STAGES[stage], job), config.checkpoint_seconds)
                    selection = self._select(job)
                if not team.is_lead():
                    return run
                self._finish(job, selection, labelled)
        say(f"Finished in {duration(time.monotonic() - started)}.")
        return run

    def _check_class_names(self, listing: Listing) -> None:
        """Settings that name a wrong class fail before any work."""
        class_prompts(self.config, listing.classes)
        expected_shares(self.config, listing.classes, listing.index_of(self.config.footage.background))

    def _read(self, listing: Listing) -> Dataset:
        config = self.config
        if (smallest := min(getattr(config, stage).batch for stage in config.stages)) < team.size():
            raise UsageError(f"A batch of {smallest} cannot be shared by {team.size()} processes. Raise STAGE.batch.")
        team.from_lead(lambda: claim.require_same_settings(self.out, config))
        if not all(team.joined_parts([self.out.is_dir()])):
            raise UniteError(f"Not every machine can see {self.out}. Put `--out` on storage that they share.")
        data = Dataset(listing, FrameCache(**config.cache.model_dump()), config)
        for error in data.unreadable.values():
            say(f"Unreadable: {error}")
        if problems := data.problems():
            raise UniteError(" ".join(problems))
        if shared := data.duplicates():
            say(f"{len(shared)} videos appear more than once; `unite inspect` lists them.")
        places: Places = {"source": self.source, "target": self.target}
        team.from_lead(lambda: claim.record_inputs(self.out, config, places, data.fingerprint()))
        return data

    def _prepare(self, data: Dataset, device: torch.device) -> Job:
        config, (student, teacher) = self.config, architectures(self.config)
        seconds = estimate_seconds(config, student, teacher, len(data.source), len(data.target), device) / team.size()
        cost = config.views.clips * config.views.crops * forward_flops(student)
        say(
            f"Preset {config.preset} on {f'{team.size()} x ' * (team.size() > 1)}{device_name(device)}: "
            f"{len(data.source)} source and {len(data.target)} target videos, {len(data.classes)} classes. "
            f"Expect about {duration(seconds)}.\n"
            f"The model will see {student.frames} frames at {student.size} px, for {cost / 1e9:,.0f} GFLOP a video."
            + (" For a Jetson, `--preset edge` needs a fifth of that." if config.preset == "base" else "")
        )
        job = Job.prepare(config, data, device, self.out / CHECKPOINTS)
        if config.compile or (config.compile is None and can_compile(device) and seconds > _WORTH_COMPILING_SECONDS):
            job.networks.compile()
        return job

    def _select(self, job: Job) -> Selection:
        config = self.config
        rounds = round_starts(config, len(job.domains.target.videos)) if "selftrain" in config.stages else {}
        moments = [*rounds.values(), config.stages[-1]]
        selection = select({moment: job.scorer.student(moment) for moment in moments}, config.select_model)
        say(f"Keeping the model from {selection.kept}: {selection.reason}.")
        return selection

    def _finish(self, job: Job, selection: Selection, labelled: LabelledCheck | None) -> None:
        kept = selection.kept
        model = save_model(self.out / "model", job.manifest(kept), job.scorer.student_at(kept).state_dict())
        error = attempt_export(self.out, lambda: self._export(job, model, kept))
        accuracy = labelled.measure(job, kept, model) if labelled else None
        write_report(self.out, job, job.data, selection, accuracy, error)
        job.snapshots.discard_except("finetune")
        if error:
            raise UniteError(error)

    def _export(self, job: Job, model: ModelFolder, moment: str) -> None:
        predicted = job.scorer.student(moment).probabilities.argmax(dim=1).tolist()
        target = spread_over_classes([cached.video for cached in job.data.target], predicted)
        source = [cached.video for cached in job.data.source]
        torch.cuda.empty_cache()  # ONNX Runtime needs the memory that training left reserved
        GraphExporter(model, target, str(job.domains.target.device), are_spread=True, source=source).export_defaults()
