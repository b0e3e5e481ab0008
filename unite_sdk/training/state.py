"""Save and restore a stage in progress."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import torch

from unite_sdk.training.storage import load_tensors, save_tensors


@dataclass(frozen=True)
class TrainingState:
    path: Path
    network: torch.nn.Module
    optimiser: torch.optim.Optimizer
    scaler: torch.amp.GradScaler

    def save(self, steps_done: int) -> None:
        tensors = self.network.state_dict(prefix="student/")
        for index, state in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{key}": tensor for key, tensor in state.items()}
        scaling = self.scaler.state_dict()
        tensors["progress"] = torch.tensor(
            [steps_done, scaling["scale"], scaling["_growth_tracker"]], dtype=torch.float64
        )
        save_tensors(self.path, tensors)

    def restore(self) -> int:
        """The number of steps already done."""
        if not self.path.exists():
            return 0
        tensors = load_tensors(self.path)
        steps_done, scale, growth = tensors.pop("progress").tolist()
        weights, moments = {}, defaultdict[int, dict[str, torch.Tensor]](dict)
        for name, tensor in tensors.items():
            match name.split("/"):
                case ["student", key]:
                    weights[key] = tensor
                case ["optimiser", index, key]:
                    moments[int(index)][key] = tensor.clone()
        self.network.load_state_dict(weights)
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.scaler.load_state_dict(self.scaler.state_dict() | {"scale": scale, "_growth_tracker": int(growth)})
        return int(steps_done)
