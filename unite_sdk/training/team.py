"""The processes that train together. With one process, every function here does the obvious thing."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from unite_sdk.errors import UniteError
from unite_sdk.progress import silenced
from unite_sdk.training.device import torch_device

Item = TypeVar("Item")
Items = TypeVar("Items", bound=Sequence[Any])

MEETING_PLACE = "UNITE_MEETING_PLACE"
# Filling the cache can keep the others waiting for long. A process that dies is noticed by whatever launched it.
_PATIENCE = timedelta(hours=6)


def is_launched() -> bool:
    """By torchrun, or by `launch`."""
    return "RANK" in os.environ and int(os.environ.get("WORLD_SIZE") or 1) > 1


@contextmanager
def joined(device: torch.device) -> Iterator[torch.device]:
    """Yields this process's own device."""
    if not is_launched():
        yield device
        return
    if not {MEETING_PLACE, "MASTER_ADDR"} & os.environ.keys():
        raise UniteError("RANK and WORLD_SIZE are set, but not MASTER_ADDR. Unset them, or start this with torchrun.")
    if device.type == "cuda":
        device = torch_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    place, count, me = os.environ.get(MEETING_PLACE, "env://"), int(os.environ["WORLD_SIZE"]), int(os.environ["RANK"])
    dist.init_process_group(backend, place, _PATIENCE, count, me)
    with only_the_lead_speaks():
        yield device
    dist.barrier()
    dist.destroy_process_group()


def only_the_lead_speaks() -> AbstractContextManager[None]:
    """An error leaves the block before it is printed, so any process's is seen."""
    return nullcontext() if is_lead() else silenced()


def size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def is_lead() -> bool:
    """The one process that writes the run."""
    return not is_launched() or os.environ["RANK"] == "0"


def on_this_machine() -> tuple[int, int]:
    """This process's number among its machine's, and how many those are."""
    return (int(os.environ["LOCAL_RANK"]), int(os.environ["LOCAL_WORLD_SIZE"])) if size() > 1 else (0, 1)


def from_lead(compute: Callable[[], Item]) -> Item:
    """Only the lead computes; all wait for it and get its result."""
    return _from_all(compute() if is_lead() else None)[0]


def my_part(items: Items, place: tuple[int, int] | None = None) -> Items:
    """The parts are in order, and each item is in exactly one."""
    me, count = place or (rank(), size())
    return items[len(items) * me // count : len(items) * (me + 1) // count]  # type: ignore[return-value]


def joined_parts(part: list[Item]) -> list[Item]:
    return [item for each in _from_all(part) for item in each]


def share_out(compute: Callable[[Sequence[Item]], list[Any]], items: Sequence[Item]) -> list[Any]:
    """`compute(items)`, split among each machine's processes, for work whose by-products stay on the machine."""
    me, count = on_this_machine()
    parts = _from_all(compute(my_part(items, (me, count))))
    return [result for part in parts[rank() - me :][:count] for result in part]


def total(values: Tensor) -> Tensor:
    if size() > 1:
        dist.all_reduce(values)
    return values


def _from_all(value: Any) -> list[Any]:
    values = [value] * size()
    if size() > 1:
        dist.all_gather_object(values, value)
    return values
