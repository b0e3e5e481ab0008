"""Multi-head attention on `[B, tokens, D]`, as one fused operation in PyTorch and one node in an export."""

import torch
import torch.nn.functional as F
from torch import Tensor

_MAX_UNFUSED_TOKENS = 512  # beyond this, the attention matrices would take more memory than all else


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    if is_tracing():  # `export/attention.py` spells the node out for the portable graph
        inputs, name = (query, key, value), "com.microsoft::MultiHeadAttention"
        return torch.onnx.ops.symbolic(
            name, inputs, {"num_heads": heads}, dtype=query.dtype, shape=query.shape, version=1
        )
    query, key, value = (split_heads(part, heads) for part in (query, key, value))
    if query.is_cpu and query.dtype == torch.bfloat16 and key.shape[2] <= _MAX_UNFUSED_TOKENS:
        # PyTorch's fused CPU kernel takes up to five times as long in bf16.
        attended = (query * query.shape[-1] ** -0.5 @ key.mT).softmax(dim=-1) @ value
    else:
        attended = F.scaled_dot_product_attention(query, key, value)
    return attended.transpose(1, 2).flatten(2)


def split_heads(tokens: Tensor, heads: int) -> Tensor:
    return tokens.unflatten(2, (heads, -1)).transpose(1, 2)


def is_tracing() -> bool:
    """For ONNX. PyTorch 2.11 takes compiling for exporting."""
    return torch.compiler.is_exporting() and not torch.compiler.is_dynamo_compiling()
