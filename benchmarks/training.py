"""Time each stage from video files beside the authors' way of training: python benchmarks/training.py [--quick]

`base` on a GPU, or with `--quick` the `cpu` preset. Our rates include the work that is done once, at its share of a
real run: filling the cache, compiling, and the teacher's and each round's scoring.
`--whole` times a real run instead.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import torch

from as_the_authors import Authors
from synthetic import linked, write_panning, write_random_clip
from timing import now, seconds
from unite_sdk import Adapter
from unite_sdk.common.allocator import keep_freed_memory
from unite_sdk.data.cache import FrameCache
from unite_sdk.methods.unite.adapter import STAGES
from unite_sdk.methods.unite.config import Config
from unite_sdk.methods.unite.dataset import Dataset, Listing
from unite_sdk.methods.unite.estimate import matrix_rate, stage_flops
from unite_sdk.methods.unite.networks import architectures
from unite_sdk.methods.unite.stages.job import Job
from unite_sdk.methods.unite.stages.scoring import score_student
from unite_sdk.methods.unite.stages.selftrain import round_starts
from unite_sdk.training.device import arithmetic, can_compile
from unite_sdk.training.loop import train

_GPU_WARM_STEPS = 30  # stage 3 meets new batch sizes for about this long


def our_step_seconds(job: Job, name: str, warm_steps: int, steps: int, folder: Path) -> tuple[float, float]:
    """Seconds a step, and those that the first steps took beyond that. Stage 3 is timed in its middle round."""
    stage, began, started = STAGES[name](job), now(), 0.0
    rounds = list(round_starts(job.config, len(job.data.target)))
    stage.before_step(rounds[len(rounds) // 2])

    def start_the_clock(step: int) -> None:
        nonlocal started
        started = now() if step == warm_steps else started

    stage.steps, stage.before_step = warm_steps + steps, start_the_clock
    train(stage, folder, folder / "progress", float("inf"))
    step = (now() - started) / steps
    return step, started - began - warm_steps * step


def compare(adapter: Adapter, run_videos: int, steps: int, folder: Path) -> dict[str, Any]:
    config: Config = adapter.config
    listing, warm_steps, device = Listing.find(adapter.source, adapter.target), max(steps // 4, 1), adapter.device
    on_gpu = device.type == "cuda"
    videos = len(listing.source + listing.target)
    filling = seconds(lambda: Dataset(listing, FrameCache(**config.cache.model_dump()))) / videos
    data = Dataset(listing, FrameCache(**config.cache.model_dump()))
    job = Job.prepare(config, data, device, folder / "checkpoints")
    teacher = seconds(lambda: job.scorer.teacher) / len(data.target)
    student = seconds(lambda: score_student(job.networks.student, job.domains.target, "Scoring")) / len(data.target)
    once = {"distill": filling, "finetune": filling, "selftrain": teacher + (config.selftrain.rounds + 1) * student}
    if config.compile or (config.compile is None and can_compile(device)):  # as a run of this length would
        job.networks.compile()

    stages, flops = {}, stage_flops(config, *architectures(config))
    for name in config.stages:
        schedule = getattr(config, name)
        step, warm_up = our_step_seconds(job, name, _GPU_WARM_STEPS if on_gpu else warm_steps, steps, folder)
        total = schedule.total_steps(run_videos) * step + run_videos * once[name] + warm_up * on_gpu
        clips = schedule.total_steps(run_videos) * schedule.batch
        stages[name] = {
            "clips": clips,
            "step_seconds": step,
            "warm_up_seconds": warm_up,
            "clips_per_s": clips / total,
            "share_of_matrix_rate": schedule.batch * flops[name] / step / matrix_rate(device),
        }

    torch.cuda.empty_cache()
    authors = Authors(
        Job.prepare(config, data, device, folder / "checkpoints"), [video.path for video in listing.target]
    )
    baselines = {"baseline": False}
    if not on_gpu and arithmetic(device) == torch.bfloat16:
        baselines["baseline_in_bf16"] = True

    def projected(rate: str) -> float:
        return sum(row["clips"] / row[rate] for row in stages.values())

    run = {"seconds": projected("clips_per_s")}
    for baseline, in_bf16 in baselines.items():
        for name, row in stages.items():
            row[f"{baseline}_clips_per_s"] = authors.clips_per_second(name, warm_steps, steps, in_bf16)
            row[f"speedup_over_{baseline}"] = row["clips_per_s"] / row[f"{baseline}_clips_per_s"]
        run[f"speedup_over_{baseline}"] = projected(f"{baseline}_clips_per_s") / run["seconds"]
    return {"stages": stages, "projected_run": run}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction)
    parser.add_argument("--whole", action="store_true")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    keep_freed_memory()  # as `unite adapt` does; the baseline gains from it too
    is_quick = arguments.quick or not torch.cuda.is_available()
    run_videos = 160 if is_quick else 1000
    count = run_videos if arguments.whole else 20 if is_quick else 160
    with tempfile.TemporaryDirectory() as name:
        folder, os.environ["UNITE_CACHE"] = Path(name), name
        video = write_panning(folder / "video.mp4", 320, 240)
        settings = {"teacher": write_random_clip(folder / "clip", 32 if is_quick else 16), "describe_classes": False}
        adapter = Adapter(
            linked(video, folder / "source", count, in_classes=True),
            linked(video, folder / "target", count),
            folder / "run",
            preset="cpu" if is_quick else "base",
            settings=settings | {"compile": arguments.compile},
        )
        result = (
            {"seconds": seconds(adapter.fit)}
            if arguments.whole
            else compare(adapter, run_videos, 8 if is_quick else 24, folder)
        )
    print(json.dumps(result, indent=None if arguments.json else 2))


if __name__ == "__main__":
    main()
