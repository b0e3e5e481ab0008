"""`torch.compile` for a network's repeated blocks. It only saves time, so a failure to compile never stops a job."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import nn

from unite_sdk.common.progress import say


def compile_each(blocks: Iterable[nn.Module]) -> None:
    """Blocks of one class share their graphs, which serve every shape."""
    torch._dynamo.config.recompile_limit = 64  # a process may hold several models
    # DDP would split a block's graph, which crashes at a batch of one. Gradients still overlap between blocks.
    torch._dynamo.config.optimize_ddp = False
    torch._dynamo.config.suppress_errors = True  # those of tracing, which comes before the compiler
    # Otherwise a backward graph is compiled in the middle of a step, where nothing can take its place.
    torch._functorch.config.force_non_lazy_backward_lowering = True
    for block in blocks:
        block.compile(dynamic=True, backend=_COMPILER)


class _InductorOrEager:
    def __init__(self) -> None:
        self._has_failed = False

    def __call__(self, graph: torch.fx.GraphModule, inputs: list[torch.Tensor]) -> Callable[..., Any]:
        if self._has_failed:
            return graph.forward
        try:
            return torch._dynamo.lookup_backend("inductor")(graph, inputs)
        except torch._dynamo.exc.RestartAnalysis:
            raise  # no failure: the compiler asks for another trace
        except Exception as error:
            self._has_failed = True
            cause = (str(error).strip() or repr(error)).splitlines()[0]
            say(f"Carrying on without compiling, which failed: {cause}\nIt needs a C compiler and Python's headers.")
            return graph.forward


_COMPILER = _InductorOrEager()
