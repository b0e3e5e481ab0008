import os
import subprocess
import sys
import time

import psutil
import pytest
import torch
from safetensors.torch import load_file

from unite_sdk.data.entries import cache_entries
from unite_sdk.training import distributed
from unite_sdk.training.logs import read_metrics


@pytest.mark.parametrize("count", [0, 1, 7])
def test_every_item_is_in_exactly_one_part(count):
    assert [item for me in range(3) for item in distributed.shard(range(count), (me, 3))] == list(range(count))


def test_a_clusters_leftover_variables_are_explained(adapt_arguments, unite, tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.delenv("MASTER_ADDR", raising=False)
    assert "Unset them" in unite(*adapt_arguments, "--out", tmp_path)[2]


def test_two_processes_give_the_run_of_one_even_after_one_is_killed(
    adapt_arguments, finished_run, tmp_path, monkeypatch
):
    monkeypatch.setenv("UNITE_CACHE", str(tmp_path / "cache"))
    arguments = [*adapt_arguments, "--out", tmp_path / "run", "--set", "checkpoint_seconds=0"]
    parent = subprocess.Popen(
        [sys.executable, "-m", "unite_sdk", *arguments, "--gpus", "2"], stderr=subprocess.PIPE, text=True
    )
    while not (tmp_path / "run/checkpoints/finetune.progress.safetensors").exists():
        assert parent.poll() is None, parent.stderr.read()
        time.sleep(0.01)
    workers = psutil.Process(parent.pid).children()
    next(worker for worker in workers if worker.environ()["RANK"] == "1").kill()
    messages = parent.communicate()[1]
    assert (parent.returncode, any(worker.is_running() for worker in workers)) == (1, False)
    assert "process 1 was killed" in messages
    assert "Traceback" not in messages
    assert "Reading videos: 12/12" in messages
    assert len(cache_entries()) == 2 * 24  # frames and features

    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    result = subprocess.run(
        [sys.executable, *torchrun, "-m", "unite_sdk", *arguments], capture_output=True, text=True, env=environment
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Model: ") == 1
    shared, alone = ([row["loss"] for row in read_metrics(run)] for run in (tmp_path / "run", finished_run))
    assert shared == pytest.approx(alone, rel=0.02, abs=1e-4)
    shared, alone = (
        load_file(run / "checkpoints/averaged.scores.safetensors") for run in (tmp_path / "run", finished_run)
    )
    torch.testing.assert_close(shared["features"], alone["features"], atol=1e-3, rtol=0)


@pytest.mark.cuda
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus(adapt_arguments, domains, unite, tmp_path):
    status, output, _ = unite(
        *adapt_arguments, "--device", "cuda", "--gpus", "2", "--out", tmp_path, "--eval", domains / "test"
    )
    assert (status, "100.0%" in output) == (0, True)
