"""What the stages may ask of a backbone and of a teacher. Shapes are those of `vit.py`, with E embedding channels."""

from collections.abc import Iterator
from typing import Protocol

from torch import Tensor
from torch.nn import Parameter


class Backbone(Protocol):
    has_cls: bool
    drop_path: float
    recompute: bool
    """Keep only each block's input for the backward pass: a third more arithmetic, in far less memory."""

    def __call__(self, clips: Tensor, visible: Tensor | None, path_draws: Tensor | None) -> Tensor:
        """The tokens to pool: `[B, T, 1, D]` if there are CLS tokens, and otherwise `[B, T, K, D]`."""

    def layers(self, clips: Tensor, visible: Tensor | None, path_draws: Tensor | None) -> Iterator[Tensor]:
        """Each block's tokens in turn."""

    def positions_of(self, visible: Tensor | None) -> Tensor:
        """The patches' position embeddings, broadcastable to `[B, T, K, D]`."""

    def compile_blocks(self) -> None: ...

    def parameters(self) -> Iterator[Parameter]: ...


class Teacher(Protocol):
    """A frozen image model whose embeddings can be compared with sentences'."""

    size: int

    def embed(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        """Each frame's unit-length embedding `[B, T, E]`, and the attention `[B, T, P]` on the student's patches."""
