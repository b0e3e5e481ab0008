"""UNITE from end to end: two sets of videos in, an exported model and a report out."""

import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from unite_sdk import claim
from unite_sdk.config import Config
from unite_sdk.data.cache import FrameCache
from unite_sdk.data.dataset import Dataset, Listing
from unite_sdk.errors import UniteError
from unite_sdk.export.checks import spread_over_classes
from unite_sdk.export.folder import export_onnx, save_model
from unite_sdk.failures import explained_failures
from unite_sdk.models.build import architectures
from unite_sdk.models.prompts import class_prompts
from unite_sdk.overrides import read_settings, resolve_config
from unite_sdk.progress import duration, say
from unite_sdk.report.accuracy import LabelledCheck
from unite_sdk.report.build import write_report
from unite_sdk.run import CHECKPOINTS, Run
from unite_sdk.stages.distill import Distill
from unite_sdk.stages.finetune import Finetune
from unite_sdk.stages.job import Job
from unite_sdk.stages.selection import Selection, select
from unite_sdk.stages.selftrain import SelfTrain, expected_shares, round_starts
from unite_sdk.training.device import device_name, torch_device
from unite_sdk.training.estimate import estimate_seconds, forward_flops
from unite_sdk.training.loop import Stage, train
from unite_sdk.video.discovery import StrPath

_STAGES: dict[str, Callable[[Job], Stage]] = {
    "distill": Distill,
    "finetune": Finetune,
    "selftrain": SelfTrain,
}


class Adapter:
    """Adapts a model from the labelled `source` to the unlabelled `target`.

    The arguments are those of `unite adapt`. `settings` is `--set`, with dotted or nested keys, and
    wins over the `config` file, which wins over the preset. Labels in `eval` are only reported on.
    """

    def __init__(
        self,
        source: StrPath,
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
        seed: int | None = None,
    ) -> None:
        self.source, self.target, self.out = (Path(path).expanduser() for path in (source, target, out))
        self.eval, self.classes = eval, classes
        self.device = torch_device(device)
        named = {"stages": stages, "seed": seed, "student.weights": student_weights and str(student_weights)}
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
        with explained_failures():
            listing = Listing.find(self.source, self.target, self.classes)
            labelled = LabelledCheck(self.eval, listing) if self.eval else None
            expected_shares(config, listing.classes)  # settings that name a wrong class fail now
            class_prompts(config, listing.classes)
            with claim.locked(self.out):
                data = self._read(listing)
                if run.is_finished:
                    say(f"{self.out} is already finished. To score its model, use `unite evaluate`.")
                    return run
                self._announce(data)
                job = Job.prepare(config, data, self.device, self.out / CHECKPOINTS)
                for stage in config.stages:
                    self._train(job, stage)
                selection = self._select(job)
                self._export(job, data, selection.kept)
                accuracy = labelled.measure(job, selection.kept) if labelled else None
                write_report(self.out, job, data, selection, accuracy)
                job.snapshots.discard_except("finetune")
        say(f"Finished in {duration(time.monotonic() - started)}.")
        return run

    def _read(self, listing: Listing) -> Dataset:
        claim.require_same_settings(self.out, self.config)
        data = Dataset(listing, FrameCache(**self.config.cache.model_dump()))
        for error in data.unreadable.values():
            say(f"Unreadable: {error}")
        if problems := data.problems():
            raise UniteError(" ".join(problems))
        if shared := data.duplicates():
            say(f"{len(shared)} videos appear more than once; `unite inspect` lists them.")
        claim.require_same_data(self.out, data.fingerprint())
        if not Run(self.out).is_finished:
            places = {"source": str(self.source.resolve()), "target": str(self.target.resolve())}
            claim.record_inputs(self.out, self.config, places | {"fingerprint": data.fingerprint()})
        return data

    def _announce(self, data: Dataset) -> None:
        config, (student, teacher) = self.config, architectures(self.config)
        seconds = estimate_seconds(config, student, teacher, len(data.source), len(data.target), self.device)
        cost = config.views.clips * config.views.crops * forward_flops(student)
        say(
            f"Preset {config.preset} on {device_name(self.device)}: {len(data.source)} source and "
            f"{len(data.target)} target videos, {len(data.classes)} classes. Expect about {duration(seconds)}.\n"
            f"The model will see {student.frames} frames at {student.size} px, for {cost / 1e9:,.0f} GFLOP a video."
        )

    def _train(self, job: Job, stage: str) -> None:
        progress = job.snapshots.path(f"{stage}.progress")
        if job.snapshots.has(stage):
            job.snapshots.load(stage)
        else:
            train(_STAGES[stage](job), self.out, progress, self.config.checkpoint_seconds)
            job.snapshots.save(stage)
        progress.unlink(missing_ok=True)

    def _select(self, job: Job) -> Selection:
        config = self.config
        rounds = round_starts(config, len(job.domains.target.videos)) if "selftrain" in config.stages else {}
        moments = [*rounds.values(), config.stages[-1]]
        selection = select({moment: job.scorer.student(moment) for moment in moments}, config.select_model)
        say(f"Keeping the model from {selection.kept}: {selection.reason}.")
        return selection

    def _export(self, job: Job, data: Dataset, moment: str) -> None:
        job.snapshots.load(moment)
        model = save_model(self.out / "model", job.networks.student, data.listing, self.config.views)
        predicted = job.scorer.student(moment).probabilities.argmax(dim=1).tolist()
        export_onnx(model, spread_over_classes([cached.video for cached in data.target], predicted), str(self.device))
