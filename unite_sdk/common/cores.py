"""How many cores this process can keep busy. A container sees all of its host's, but gets only its quota."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def usable_cores(process: Path = Path("/proc/self")) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # not Linux, or no control groups
        return math.ceil(min([cores, *map(_quota, _control_groups(process))]))
    return cores


def _control_groups(process: Path) -> Iterator[Path]:
    """The folders of the process's CPU groups and of those above them, whose quotas apply too."""
    groups = {}
    for line in os.fsdecode((process / "cgroup").read_bytes()).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            groups["cgroup2"] = Path(group)
        elif "cpu" in controllers.split(","):
            groups["cgroup"] = Path(group)
    for line in os.fsdecode((process / "mountinfo").read_bytes()).splitlines():
        mount, _, system = line.partition(" - ")
        kind = system.partition(" ")[0]
        if kind in groups:
            root, place = mount.split()[3:5]
            inside = groups[kind].relative_to(root) if groups[kind].is_relative_to(root) else Path()
            yield from (place / folder for folder in [inside, *inside.parents])


def _quota(group: Path) -> float:
    """In cores. Version 2 writes "no limit" as `max`, and version 1 as -1."""
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with suppress(OSError):
            quota, period = " ".join((group / name).read_text() for name in names).split()
            return int(quota) / int(period) if quota.isdigit() else math.inf
    return math.inf


CORES = usable_cores()
