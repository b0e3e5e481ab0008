"""Stage 1's frozen maps from the student's layers to the teacher's embedding space."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unite_sdk.models.encoder import Architecture

_RIDGE = 1e-2


class Decoders(nn.Module):
    """One shared norm, then a linear map per aligned layer. UMT's also add positions before it and a norm after."""

    def __init__(self, shape: Architecture, layers: int, embed_width: int, is_umt: bool = False) -> None:
        super().__init__()
        self.is_fitted = False
        self.is_umt = is_umt
        self.norm = shape.layer_norm()
        self.heads = nn.ModuleList(nn.Linear(shape.width, embed_width) for _ in range(layers))
        self.norms = nn.ModuleList(shape.layer_norm(embed_width) if is_umt else nn.Identity() for _ in self.heads)
        self.requires_grad_(False)

    def adopt(self, weights: dict[str, Tensor]) -> "Decoders":
        self.load_state_dict(weights)
        self.is_fitted = True
        return self

    def forward(self, layers: list[Tensor], positions: Tensor) -> Tensor:
        """`[L, B, T, K, E]`, unit length."""
        embeddings = [
            norm(head(self.norm(tokens) + positions if self.is_umt else self.norm(tokens)))
            for tokens, head, norm in zip(layers, self.heads, self.norms, strict=True)
        ]
        return F.normalize(torch.stack(embeddings).float(), dim=-1)

    def fit(self, layers: Tensor, targets: Tensor) -> None:
        """Least squares from `[L, N, D]` to `[L, N, E]`, for a student that comes with no map to this teacher.

        Random maps would spend the stage bending the student to fit them.
        """
        inputs = F.pad(self.norm(layers), (0, 1), value=1)
        count, width = inputs.shape[1:]
        ridge = _RIDGE * count * torch.eye(width, device=inputs.device)
        solutions = torch.linalg.solve(inputs.mT @ inputs + ridge, inputs.mT @ targets)
        for head, solution in zip(self.heads, solutions, strict=True):
            head.load_state_dict({"weight": solution[:-1].T, "bias": solution[-1]})
        self.is_fitted = True
