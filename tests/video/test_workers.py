import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import misbehaving
from unite_sdk.common.cores import usable_cores
from unite_sdk.errors import VideoError
from unite_sdk.video import workers
from unite_sdk.video.identity import Video

VIDEO = Video(Path("a.mp4"))


@pytest.mark.parametrize(("function", "reason"), [(misbehaving.crash, "crashed"), (misbehaving.hang, "hung")])
def test_a_failing_decoder_costs_one_video(monkeypatch, function, reason):
    workers.isolated(misbehaving.process_id, VIDEO)
    with monkeypatch.context() as patch, pytest.raises(VideoError, match=f"a.mp4: the decoder {reason}"):
        patch.setattr(workers, "PATIENCE_SECONDS", 2)
        workers.isolated(function, VIDEO)
    assert workers.isolated(misbehaving.process_id, VIDEO) != os.getpid()


def test_helpers_are_reused():
    assert len({workers.isolated(misbehaving.process_id, VIDEO) for _ in range(3)}) == 1


def test_map_ahead_keeps_order_and_stays_near_its_consumer():
    taken = []
    results = workers.map_ahead(lambda item: -item, (taken.append(item) or item for item in range(1000)), threads=2)
    assert [next(results) for _ in range(3)] == [0, -1, -2]
    assert len(taken) < 10


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_busy_helper_ends_when_its_parent_is_killed():
    script = (
        "import misbehaving; from unite_sdk.video.workers import isolated_stream\n"
        "for item in isolated_stream(misbehaving.seize, 'a.mp4'): print(item, flush=True)"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, env=environment) as parent:
        helper = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    for _ in range(200):
        if not is_running(helper):
            return
        time.sleep(0.05)
    helper.kill()
    pytest.fail("The helper outlived its parent.")


def test_a_helper_outlives_the_thread_that_started_it():
    with ThreadPoolExecutor(1) as pool:
        helper = pool.submit(workers._Helper).result()
        helper.send(misbehaving.process_id, VIDEO)
        helper.receive(VIDEO)
    helper.send(misbehaving.dawdle, VIDEO, 1, 0.2)
    assert helper.receive(VIDEO) == 0
    helper.stop()


def test_a_time_limit_bounds_a_whole_stream_but_not_its_consumer():
    with workers.time_limit(0.5), pytest.raises(VideoError, match="too slow"):
        list(workers.isolated_stream(misbehaving.dawdle, VIDEO, 100, 0.05))
    workers.isolated(misbehaving.process_id, VIDEO)
    with workers.time_limit(1):
        assert len([time.sleep(0.4) for _ in workers.isolated_stream(misbehaving.dawdle, VIDEO, 3, 0)]) == 3


V1 = {"cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "root", "files", "cores"),
    [
        ("0::/", "/", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/", "/", {"cpu.max": "max 100000\n"}, 64),
        ("0::/", "/", {"cpu.max": "9900000 100000\n"}, 64),
        ("0::/pod/app", "/", {"pod/cpu.max": "200000 100000\n", "pod/app/cpu.max": "400000 100000\n"}, 2),
        ("3:cpuset:/other\n2:cpu,cpuacct:/docker/id", "/docker/id", V1 | {"cpu.cfs_quota_us": "50000\n"}, 1),
        ("2:cpu:/docker/id", "/docker/id", V1 | {"cpu.cfs_quota_us": "-1\n"}, 64),
        ("2:cpu:/docker/id/a", "/docker/id", {"a/cpu.cfs_quota_us": "400\n", "a/cpu.cfs_period_us": "100\n"}, 4),
    ],
)
def test_cores_follow_a_containers_quota(tmp_path, monkeypatch, groups, root, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert usable_cores(tmp_path) == 64
    kind = "cgroup2" if groups.startswith("0::") else "cgroup"
    (tmp_path / "cgroup").write_text(f"{groups}\n")
    (tmp_path / "mountinfo").write_text(f"37 36 0:33 {root} {tmp_path}/groups rw shared:9 - {kind} cgroup rw\n")
    for name, content in files.items():
        (tmp_path / "groups" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "groups" / name).write_text(content)
    assert usable_cores(tmp_path) == cores
