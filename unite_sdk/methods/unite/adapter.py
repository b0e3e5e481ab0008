"""UNITE from end to end: two sets of videos in, an exported model and a report out."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch

from unite_sdk.common.files import StrPath, write_text
from unite_sdk.common.progress import Steps, duration, say
from unite_sdk.data.cache import FrameCache
from unite_sdk.errors import UniteError, UsageError, explained_failures
from unite_sdk.export.candidates import store_candidate
from unite_sdk.export.folder import save_model
from unite_sdk.methods.finish import export_model, finish
from unite_sdk.methods.run import Run
from unite_sdk.methods.unite.config import Config
from unite_sdk.methods.unite.dataset import Dataset
from unite_sdk.methods.unite.estimate import estimate_seconds, forward_flops
from unite_sdk.methods.unite.labelling.survey import record_clips
from unite_sdk.methods.unite.listing import Listing
from unite_sdk.methods.unite.networks import architectures
from unite_sdk.methods.unite.places import Places, fitted_to_inputs
from unite_sdk.methods.unite.presets import resolve_config
from unite_sdk.methods.unite.prompts import class_prompts
from unite_sdk.methods.unite.report.accuracy import LabelledCheck
from unite_sdk.methods.unite.report.finished import Finished
from unite_sdk.methods.unite.report.record import Record
from unite_sdk.methods.unite.stages.distill import Distill
from unite_sdk.methods.unite.stages.finetune import Finetune
from unite_sdk.methods.unite.stages.job import Job
from unite_sdk.methods.unite.stages.rejection import expected_shares
from unite_sdk.methods.unite.stages.selection import Selection, select
from unite_sdk.methods.unite.stages.selftrain import SelfTrain, round_starts
from unite_sdk.methods.unite.start import Start
from unite_sdk.runs import claim
from unite_sdk.runs.inputs import CHECKPOINTS, CONFIG, read_inputs
from unite_sdk.runs.overrides import read_settings
from unite_sdk.training import distributed
from unite_sdk.training.device import can_compile, device_name, torch_device, training_precision
from unite_sdk.training.launch import launch
from unite_sdk.training.stage import Stage

STAGES: dict[str, Callable[[Job], Stage]] = {"distill": Distill, "finetune": Finetune, "selftrain": SelfTrain}
_STEPS = {
    "read": "reading the videos",
    "prepare": "loading the network and fitting its head",
    "distill": "learning how the target looks (distill)",
    "finetune": "training on the source's labels (finetune)",
    "selftrain": "training on the target's likely labels (selftrain)",
    "select": "choosing the model to keep",
    "export": "exporting and checking the model",
    "report": "writing the report",
}
_WORTH_COMPILING_SECONDS = 600


class Adapter:
    """Adapts a model from the labelled `source` to the unlabelled `target`.

    The arguments are those of `unite adapt`. `settings` is `--set`, with dotted or nested keys, and
    wins over the `config` file, which wins over the preset. Labels in `eval` are only reported on.
    `start_from` is `--from`.
    """

    def __init__(
        self,
        source: StrPath | Sequence[StrPath] | None = None,
        target: StrPath | None = None,
        out: StrPath = "runs/adapt",
        *,
        preset: str = "auto",
        quick: bool = False,
        labels: StrPath | None = None,
        start_from: StrPath | None = None,
        negatives: StrPath | None = None,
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
        self.out = Path(out).expanduser()
        self.start = Start(start_from) if start_from else None
        self.places = Places.named(source, target, labels, negatives, eval).completed(self.start)
        self.classes = classes
        self.device, self.gpus = torch_device(device), gpus
        if gpus < 1 or (gpus > 1 and ":" in device):
            raise UsageError("`--gpus N` takes the first N GPUs. Choose which those are with CUDA_VISIBLE_DEVICES.")
        if gpus > 1 and device != "cpu":
            torch_device(f"cuda:{gpus - 1}")
        if quick and stages:
            raise UsageError("`--quick` runs none of the stages. Leave out `--quick` or `--stages`.")
        stages = () if quick else stages
        weights = student_weights and str(student_weights)
        named = {"stages": stages, "seed": seed, "student.weights": weights, "footage.background": background}
        self.config: Config = resolve_config(
            preset,
            self.device.type == "cuda",
            self.start.settings() if self.start else _implied_by_earlier_run(self.out),
            read_settings(Path(config)) if config else {},
            settings or {},
            {key: value for key, value in named.items() if value is not None},
        )
        self.config = fitted_to_inputs(self.config, self.places, self.start, self.out, stages)

    def fit(self) -> Run:
        """Train, export and report. An interrupted run resumes; a finished one is returned as it is."""
        run = Run(self.out)
        config = self.config
        started = time.monotonic()
        if self.gpus > 1 and not distributed.is_launched():
            launch(self.fit, self.gpus)
            return run
        titles = {name: title for name, title in _STEPS.items() if name in config.stages or name not in STAGES}
        with explained_failures(), training_precision(config.precision), Steps("Starting", titles) as steps:
            listing = Listing.of(self.places, self.start, self.classes)
            labelled = LabelledCheck(self.places.eval, listing, config) if self.places.eval else None
            self._check_class_names(listing)
            with claim.claimed(self.out, config) if distributed.is_rank_zero() else nullcontext():
                with distributed.process_group(self.device) as device:
                    steps.begin("read")
                    data = self._read(listing)
                    if run.is_finished:
                        run.say_finished()
                        return run
                    steps.begin("prepare")
                    job = self._prepare(data, device)
                    for stage in config.stages:
                        steps.begin(stage)
                        job.checkpoints.load_or_train(stage, partial(STAGES[stage], job), config.checkpoint_seconds)
                    steps.begin("select")
                    selection = self._select(job)
                if not distributed.is_rank_zero():
                    return run
                self._finish(job, selection, labelled, steps)
        say(f"Finished in {duration(time.monotonic() - started)}.")
        return run

    def _check_class_names(self, listing: Listing) -> None:
        """Settings that name a wrong class fail before any work."""
        class_prompts(self.config, listing.classes)
        backgrounds = listing.backgrounds(self.config.footage)
        expected_shares(self.config, listing.classes, next(iter(backgrounds), None))
        if backgrounds and self.config.footage.background is None:
            say(
                f"Taking {', '.join(listing.classes[index] for index in backgrounds)} as the background, which is "
                "never an event. To change that, use `--background NAME` or `--set footage.find_background=false`."
            )

    def _read(self, listing: Listing) -> Dataset:
        config = self.config
        smallest = min(getattr(config, stage).batch for stage in config.stages) if config.stages else math.inf
        if smallest < (world_size := distributed.world_size()):
            raise UsageError(f"A batch of {smallest} cannot be shared by {world_size} processes. Raise STAGE.batch.")
        if not all(distributed.all_gather([self.out.is_dir()])):
            raise UniteError(f"Not every machine can see {self.out}. Put `--out` on storage that they share.")
        data = Dataset(listing, FrameCache(**config.cache.model_dump()), config)
        for error in data.unreadable.values():
            say(f"Unreadable: {error}")
        if problems := data.problems():
            raise UniteError(" ".join(problems))
        if not data.target:
            raise UniteError("No clip is left that shows an action. Name the camera's footage with `--target`.")
        if shared := data.duplicates():
            say(f"{len(shared)} videos appear more than once; `unite inspect` lists them.")
        places = self.places.record
        distributed.from_rank_zero(lambda: claim.record_inputs(self.out, config, places, data.fingerprint()))
        return data

    def _prepare(self, data: Dataset, device: torch.device) -> Job:
        config = self.config
        student, guide = architectures(config, self.start)
        world_size = distributed.world_size()
        seconds = estimate_seconds(config, student, guide, len(data.source), len(data.target), device) / world_size
        cost = config.views.clips * config.views.crops * forward_flops(student)
        processes = f"{world_size} x " if world_size > 1 else ""
        say(
            f"Preset {config.preset} on {processes}{device_name(device)}: "
            f"{len(data.source)} source and {len(data.target)} target videos, {len(data.classes)} classes. "
            f"Expect about {duration(seconds)}.\n"
            f"The model will see {student.frames} frames at {student.size} px, for {cost / 1e9:,.0f} GFLOP a video."
        )
        job = Job.prepare(config, data, device, self.out / CHECKPOINTS)
        if config.compile or (config.compile is None and can_compile(device) and seconds > _WORTH_COMPILING_SECONDS):
            say("The networks will be compiled, which can hold up the start of a stage for minutes.")
            job.networks.compile()
        return job

    def _select(self, job: Job) -> Selection:
        config = self.config
        candidates = ["quick"] if job.has_quick else []
        if "selftrain" in config.stages:
            candidates += round_starts(config, len(job.domains.target.videos), bool(self.start)).values()
        if "selftrain" in config.stages and config.selftrain.average and job.has_quick:
            job.checkpoints.average("averaged", "quick", "selftrain")
            candidates.append("averaged")
        else:
            candidates += config.stages[-1:]
        scores = {name: job.scorer.student(name) for name in candidates}
        selection = select(scores, config.select_model, job.whole_shares)
        say(f"Keeping the model from {selection.kept}: {selection.reason}.")
        return selection

    def _finish(self, job: Job, selection: Selection, labelled: LabelledCheck | None, steps: Steps) -> None:
        steps.begin("export")
        kept = selection.kept
        weights = job.weights(kept)
        model = save_model(self.out / "model", job.manifest(kept), weights)
        for name in (candidate.name for candidate in selection.candidates):
            store_candidate(self.out, name, job.manifest(name), job.weights(name), weights)
        del weights
        scores = job.scorer.student(kept)
        if self.config.student.trend:
            job.quick.statistics(scores.probabilities, scores.features).save(model)
        predicted = scores.probabilities.argmax(dim=1).tolist()
        target, source = ([cached.video for cached in videos] for videos in (job.data.target, job.data.source))
        error = export_model(model, target, predicted, job.domains.target.device, source, quick=not self.config.stages)
        steps.begin("report")
        finished = Finished(job, model)
        answers = labelled.measure(finished, kept) if labelled else None
        record = Record.gather(self.out, self.places, finished, selection, answers, error)
        write_text(self.out / "report.html", record.page(self.out.resolve().name))
        record_clips(self.out, target)
        self.places.pass_on_lists(self.out)
        finish(self.out, record.facts)
        job.checkpoints.discard()


def _implied_by_earlier_run(out: Path) -> dict[str, Any]:
    """A run that version 0.3 began has checkpoints of the student that was then the only kind."""
    if not (read_inputs(out) and claim.has_work(out)) or "trend" in read_settings(out / CONFIG).get("student", {}):
        return {}
    return {"student.trend": False, "student.matrix_rate": 1, "footage.find_background": False}
