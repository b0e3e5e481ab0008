"""Find how many clips at a time fit a GPU."""

import torch

from unite_sdk.common.progress import say
from unite_sdk.training.device import autocast
from unite_sdk.training.stage import Stage

_COPIES_TO_COME = 4  # of the weights: two moments, accumulated gradients and DDP's buckets
_HEADROOM = 0.15  # for batches that keep more clips than the trial, and for fragmentation


def fit_micro_batch(stage: Stage, largest: int, device: torch.device) -> int:
    """Halves it until a pass fits. If one clip does not, tries again with activation checkpointing."""
    size = largest
    while not _fits(stage, size, device):
        if size > 1:
            size = -(-size // 2)
        elif stage.save_memory():
            say(f"{stage.name}: recomputing activations, to fit the GPU.")
            size = largest
        else:
            raise torch.OutOfMemoryError
    if size < largest:
        say(f"{stage.name}: {size} clips at a time fit the GPU. The batch is still {stage.batch}.")
    return size


def _fits(stage: Stage, size: int, device: torch.device) -> bool:
    spare = _COPIES_TO_COME * sum(parameter.nbytes for parameter in stage.network.parameters())
    if device.type == "cuda":
        spare += int(_HEADROOM * torch.cuda.mem_get_info(device)[0])
    statistics = [buffer.clone() for buffer in stage.network.buffers()]  # a pass moves a batch norm's
    try:
        _reserved = torch.empty(spare, dtype=torch.uint8, device=device)
        with autocast(device):
            loss = stage.losses(**{name: batch.to(device) for name, batch in stage.load(range(size)).items()})["loss"]
        loss.backward()
    except torch.OutOfMemoryError:
        return False
    finally:
        stage.network.zero_grad()
        for buffer, before in zip(stage.network.buffers(), statistics, strict=True):
            buffer.copy_(before)
    return True
