"""Time each stage from video files beside the authors' way of training: python benchmarks/training.py [--quick]

`base` on a GPU, or with `--quick` the `cpu` preset. Our rates include the work that is done once, at its share of a
real run: filling the cache, fitting the head, compiling, the other opinions, and each round's scoring.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import torch
from torch.autograd import DeviceType

from as_the_authors import Authors
from synthetic import linked, random_weights, write_panning
from timing import now, seconds, show
from unite_sdk import Adapter
from unite_sdk.common.allocator import keep_freed_memory
from unite_sdk.data.cache import FrameCache
from unite_sdk.methods.unite.adapter import STAGES
from unite_sdk.methods.unite.dataset import Dataset
from unite_sdk.methods.unite.estimate import matrix_rate, stage_flops
from unite_sdk.methods.unite.listing import Listing
from unite_sdk.methods.unite.networks import architectures
from unite_sdk.methods.unite.stages.job import Job
from unite_sdk.methods.unite.stages.scoring import score_student
from unite_sdk.methods.unite.stages.selftrain import round_starts
from unite_sdk.training.device import arithmetic, can_compile
from unite_sdk.training.loop import train

ON_GPU = torch.cuda.is_available()
_COMPILED_WARM_STEPS = 30  # stage 3 meets new batch sizes for about this long
_KERNELS_SHOWN = 12
# Videos in each domain of a real run, those that we time with, and steps to time.
_SIZES = {"base": (1000, 160, 24), "cpu": (160, 20, 8), "tiny": (20, 20, 2)}


@dataclass
class Benchmark:
    adapter: Adapter
    folder: Path
    run_videos: int
    """In each domain of the run that the rates are projected to."""
    steps: int

    def __post_init__(self) -> None:
        config = self.adapter.config
        self._listing = Listing.find(self.adapter.places.source, self.adapter.places.target)
        started = now()
        self._data = Dataset(self._listing, FrameCache(**config.cache.model_dump()))
        self._filling = (now() - started) / len(self._listing.source + self._listing.target)
        self._warm_steps = max(self.steps // 4, 1)

    def ours(self, profiles: bool) -> dict[str, float]:
        """By stage, its seconds in a whole run."""
        config, device = self.adapter.config, self.adapter.device
        targets = len(self._data.target)
        loading_and_fitting = seconds(self._job)
        started = now()
        job = self._job()  # which finds the head already fitted
        fitting = max(loading_and_fitting - (now() - started), 0) / targets
        opinions = seconds(lambda: (job.scorer.teacher, job.other_opinions)) / targets
        student = seconds(lambda: score_student(job.networks.student, job.domains.target, "Scoring")) / targets
        scoring = opinions + (config.selftrain.rounds + 1) * student
        once = {"distill": self._filling, "finetune": self._filling + fitting, "selftrain": scoring}
        compiles = can_compile(device) if config.compile is None else config.compile  # as a run of this length would
        if compiles:
            job.networks.compile()
        warm_steps = _COMPILED_WARM_STEPS if compiles and ON_GPU else self._warm_steps
        flops, rate = stage_flops(config, *architectures(config)), matrix_rate(device)
        show(preset=config.preset, device=str(device), compiled=compiles, matrix_tflop_per_s=rate / 1e12)

        totals = {}
        for name in config.stages:
            schedule = getattr(config, name)
            profile = torch.profiler.profile() if profiles else None
            step, warm_up = self._step_seconds(job, name, warm_steps, profile.start if profile else lambda: None)
            totals[name] = schedule.total_steps(self.run_videos) * step + self.run_videos * once[name]
            totals[name] += warm_up if ON_GPU else 0
            if profile:
                profile.stop()
                show_profile(name, profile, self.steps, step)
                continue
            show(
                stage=name,
                step_seconds=step,
                warm_up_seconds=warm_up,
                clips_per_s=self._clips(name) / totals[name],
                share_of_matrix_rate=schedule.batch * flops[name] / step / rate,
                peak_gpu_gb=torch.cuda.max_memory_allocated() / 1e9 if ON_GPU else None,
            )
        return totals

    def compare(self, ours: dict[str, float]) -> None:
        torch.cuda.empty_cache()
        authors = Authors(self._job(), [video.path for video in self._listing.target])
        baselines = {"authors": False}
        if not ON_GPU and arithmetic(self.adapter.device) == torch.bfloat16:
            baselines["authors_in_bf16"] = True
        for baseline, in_bf16 in baselines.items():
            theirs = {}
            for name in ours:
                rate = authors.clips_per_second(name, self._warm_steps, self.steps, in_bf16)
                theirs[name] = self._clips(name) / rate
                show(stage=name, baseline=baseline, clips_per_s=rate, speedup=theirs[name] / ours[name])
            show(stage="all", baseline=baseline, speedup=sum(theirs.values()) / sum(ours.values()))

    def _job(self) -> Job:
        return Job.prepare(self.adapter.config, self._data, self.adapter.device, self.folder / "checkpoints")

    def _clips(self, stage: str) -> int:
        schedule = getattr(self.adapter.config, stage)
        return schedule.total_steps(self.run_videos) * schedule.batch

    def _step_seconds(self, job: Job, name: str, warm_steps: int, on_warm: Callable[[], None]) -> tuple[float, float]:
        """Seconds a step, and those that the first steps took beyond that. Stage 3 is timed in its middle round."""
        if ON_GPU:
            torch.cuda.reset_peak_memory_stats()
        stage = STAGES[name](job)
        began = started = now()
        rounds = list(round_starts(job.config, len(job.data.target)))
        stage.before_step(rounds[len(rounds) // 2])

        def start_the_clock(step: int) -> None:
            nonlocal started
            if step == warm_steps:
                on_warm()
                started = now()

        stage.steps, stage.before_step = warm_steps + self.steps, start_the_clock
        train(stage, self.folder, self.folder / "progress", float("inf"))
        step = (now() - started) / self.steps
        return step, started - began - warm_steps * step


def show_profile(stage: str, profile: torch.profiler.profile, steps: int, step_seconds: float) -> None:
    """The GPU's kernels, or on a CPU its operators. A GPU that is busy for less than the step waits for the host."""
    events = profile.key_averages()
    if ON_GPU:
        kernels = [event for event in events if event.device_type == DeviceType.CUDA and not event.is_user_annotation]
        times = {kernel.key: kernel.self_device_time_total for kernel in kernels}
    else:
        times = {event.key: event.self_cpu_time_total for event in events}
    longest = sorted(times, key=times.__getitem__, reverse=True)[:_KERNELS_SHOWN]
    show(
        stage=stage,
        profiled_step_ms=1000 * step_seconds,
        busy_ms=sum(times.values()) / steps / 1000,
        kernels_ms=[(name[:70], round(times[name] / steps / 1000, 2)) for name in longest],
    )


def ballast(gigabytes: float) -> torch.Tensor:
    """Takes all of the GPU's memory but this much, so that free memory reads as it would on a card of that size."""
    if not ON_GPU:
        return torch.empty(0)
    _, total = torch.cuda.mem_get_info()
    return torch.empty(max(total - int(gigabytes * 1e9), 0), dtype=torch.uint8, device="cuda")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--tiny", action="store_true", help="`base` with tiny networks, to rehearse")
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction)
    parser.add_argument("--baseline", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--steps", type=int, help="to time in each stage")
    parser.add_argument("--memory-gb", type=float, help="leave only this much of the GPU's memory")
    parser.add_argument("--profile", action="store_true", help="show where each stage's time goes")
    parser.add_argument("--whole", action="store_true", help="time a real run instead")
    arguments = parser.parse_args()
    keep_freed_memory()  # as `unite adapt` does; the baseline gains from it too
    preset = "base" if arguments.tiny or (ON_GPU and not arguments.quick) else "cpu"
    run_videos, timed_videos, steps = _SIZES["tiny" if arguments.tiny else preset]
    count = run_videos if arguments.whole else timed_videos
    if arguments.memory_gb:
        held = ballast(arguments.memory_gb)
        show(memory_gb=arguments.memory_gb, ballast_gb=held.nbytes / 1e9)  # the peaks include it
    with tempfile.TemporaryDirectory() as name:
        folder, os.environ["UNITE_CACHE"] = Path(name), name
        video = write_panning(folder / "video.mp4", *((64, 48, 24) if arguments.tiny else (320, 240)))
        adapter = Adapter(
            linked(video, folder / "source", count, in_classes=True),
            linked(video, folder / "target", count),
            folder / "run",
            preset=preset,
            settings=random_weights(preset, folder, arguments.tiny) | {"compile": arguments.compile},
        )
        if arguments.whole:
            show(preset=preset, videos=2 * count, run_seconds=seconds(adapter.fit))
            return
        benchmark = Benchmark(adapter, folder, run_videos, arguments.steps or steps)
        ours = benchmark.ours(arguments.profile)
        if not arguments.profile:
            show(stage="all", videos=2 * run_videos, projected_seconds=sum(ours.values()))
        if arguments.baseline and find_spec("decord"):
            benchmark.compare(ours)
        elif arguments.baseline:
            show(error="The baseline needs decord.")


if __name__ == "__main__":
    main()
