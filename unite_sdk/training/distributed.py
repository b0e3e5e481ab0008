"""Data-parallel training. With one process, every function here does the obvious thing."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from unite_sdk.common.progress import silenced
from unite_sdk.errors import UniteError
from unite_sdk.training.device import torch_device

Item = TypeVar("Item")
Items = TypeVar("Items", bound=Sequence[Any])

RENDEZVOUS = "UNITE_RENDEZVOUS"
# Filling the cache can keep the others waiting for long. A process that dies is noticed by whatever launched it.
_PATIENCE = timedelta(hours=6)


def is_launched() -> bool:
    """By torchrun, or by `launch`."""
    return "RANK" in os.environ and int(os.environ.get("WORLD_SIZE") or 1) > 1


@contextmanager
def process_group(device: torch.device) -> Iterator[torch.device]:
    """Yields this process's own device."""
    if not is_launched():
        yield device
        return
    if not {RENDEZVOUS, "MASTER_ADDR"} & os.environ.keys():
        raise UniteError("RANK and WORLD_SIZE are set, but not MASTER_ADDR. Unset them, or start this with torchrun.")
    if device.type == "cuda":
        device = torch_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    place = os.environ.get(RENDEZVOUS, "env://")
    dist.init_process_group(backend, place, _PATIENCE, int(os.environ["WORLD_SIZE"]), int(os.environ["RANK"]))
    with quiet_unless_rank_zero():
        yield device
    dist.barrier()
    dist.destroy_process_group()


def quiet_unless_rank_zero() -> AbstractContextManager[None]:
    """An error leaves the block before it is printed, so any process's is seen."""
    return nullcontext() if is_rank_zero() else silenced()


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def is_rank_zero() -> bool:
    """The one process that writes the run."""
    return not is_launched() or os.environ["RANK"] == "0"


def local_rank_and_size() -> tuple[int, int]:
    """This process's number among its machine's, and how many those are."""
    return (int(os.environ["LOCAL_RANK"]), int(os.environ["LOCAL_WORLD_SIZE"])) if world_size() > 1 else (0, 1)


def from_rank_zero(compute: Callable[[], Item]) -> Item:
    """Only rank zero computes; all wait for it and get its result."""
    return _from_all(compute() if is_rank_zero() else None)[0]


def shard(items: Items, place: tuple[int, int] | None = None) -> Items:
    """The parts are in order, and each item is in exactly one."""
    index, count = place or (rank(), world_size())
    return items[len(items) * index // count : len(items) * (index + 1) // count]  # type: ignore[return-value]


def all_gather(part: list[Item]) -> list[Item]:
    return [item for each in _from_all(part) for item in each]


def map_on_node(compute: Callable[[Sequence[Item]], list[Any]], items: Sequence[Item]) -> list[Any]:
    """`compute(items)`, split among each machine's processes, for work whose by-products stay on the machine."""
    index, count = local_rank_and_size()
    parts = _from_all(compute(shard(items, (index, count))))
    return [result for part in parts[rank() - index :][:count] for result in part]


def all_reduce(values: Tensor) -> Tensor:
    if world_size() > 1:
        dist.all_reduce(values)
    return values


def _from_all(value: Any) -> list[Any]:
    values = [value] * world_size()
    if world_size() > 1:
        dist.all_gather_object(values, value)
    return values
