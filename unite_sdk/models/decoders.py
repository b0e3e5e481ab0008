"""Stage 1's frozen maps from the student's layers to the teacher's embedding space."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_RIDGE = 1e-2


class Decoders(nn.Module):
    """One shared norm, then a linear map per aligned layer."""

    def __init__(self, width: int, embed_width: int, layers: int, norm_eps: float) -> None:
        super().__init__()
        self.is_fitted = False
        self.norm = nn.LayerNorm(width, norm_eps)
        self.heads = nn.ModuleList(nn.Linear(width, embed_width) for _ in range(layers))
        self.requires_grad_(False)

    def adopt(self, weights: dict[str, Tensor]) -> "Decoders":
        self.load_state_dict(weights)
        self.is_fitted = True
        return self

    def forward(self, layers: list[Tensor], positions: Tensor) -> Tensor:
        """`[L, B, T, K, E]`, unit length."""
        embeddings = [self._decode(number, self.norm(tokens), positions) for number, tokens in enumerate(layers)]
        return F.normalize(torch.stack(embeddings).float(), dim=-1)

    def _decode(self, layer: int, tokens: Tensor, positions: Tensor) -> Tensor:
        return self.heads[layer](tokens)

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
