"""Inductor takes too long on a CPU, so a stand-in gets the graphs that it would."""

import pytest
import torch
import torch._inductor.compile_fx
import torch.distributed as dist
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch.nn.parallel import DistributedDataParallel

from unite_sdk.training import compiling


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = torch.nn.Linear(8, 16)
        self.second = torch.nn.Linear(16, 8)

    def forward(self, tokens):
        return tokens + self.second(self.first(tokens).relu())


@pytest.fixture
def compile_with(monkeypatch):
    def compile_with(forward, backward):
        compiler = aot_autograd(fw_compiler=forward, bw_compiler=backward)
        monkeypatch.setattr(torch._inductor.compile_fx, "compile_fx", compiler)
        monkeypatch.setattr(compiling, "_COMPILER", compiling._InductorOrEager())
        network = torch.nn.Sequential(Block(), Block())
        compiling.compile_each(network)
        return network

    with torch._dynamo.config.patch(suppress_errors=False, optimize_ddp=True):
        yield compile_with
    torch._dynamo.reset()


def as_it_is(graph, _):
    return make_boxed_func(graph.forward)


def gradient(network, tokens):
    network.zero_grad()
    network(tokens).square().sum().backward()
    return next(network.parameters()).grad.clone()


def test_ddp_never_splits_a_block_even_at_a_batch_of_one(compile_with, tmp_path, monkeypatch):
    products = []

    def count_products(graph, _):
        products.append(graph.code.count("aten.addmm"))
        return make_boxed_func(graph.forward)

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dist.init_process_group("gloo", (tmp_path / "store").as_uri(), rank=0, world_size=1)
    try:
        # With buckets this small, a tiny block is as large as a real one is beside the default.
        network = DistributedDataParallel(compile_with(count_products, as_it_is), bucket_cap_mb=1e-4)
        for batch in (3, 1):
            gradient(network, torch.rand(batch, 5, 8))
    finally:
        dist.destroy_process_group()
    assert set(products) == {2}


@pytest.mark.parametrize("failing", ["forward", "backward"])
def test_a_failure_to_compile_is_said_once_and_changes_nothing(compile_with, capsys, failing):
    def fail(*_):
        raise RuntimeError("fatal error: Python.h: No such file or directory\ncompilation terminated.")

    network = compile_with(**{"forward": as_it_is, "backward": as_it_is, failing: fail})
    eager = torch.nn.Sequential(Block(), Block())
    eager.load_state_dict(network.state_dict())
    for batch in (3, 1):
        tokens = torch.rand(batch, 5, 8)
        torch.testing.assert_close(gradient(network, tokens), gradient(eager, tokens))
    assert capsys.readouterr().err.count("without compiling, which failed: fatal error: Python.h") == 1
