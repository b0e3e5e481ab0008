"""Write the model that `unite doctor` tries: PYTHONPATH=benchmarks python tests/doctor_model.py"""

import shutil

import torch

from synthetic import write_model
from unite_sdk.models.families import FAMILIES
from unite_sdk.models.vit import Architecture
from unite_sdk.runtime.doctor.trials import MODEL

if __name__ == "__main__":
    sizes = {
        "width": 32,
        "depth": 2,
        "heads": 1,
        "mlp_width": 32,
        "embed_width": 8,
        "patch": 4,
        "frames": 2,
        "size": 16,
    }
    student = FAMILIES["clip"](Architecture(form="clip", **sizes), classes=3)
    torch.manual_seed(0)
    weights = {name: 0.2 * torch.randn(tensor.shape) for name, tensor in student.state_dict().items()}
    # So that the answer depends on the picture, and no class has all of the probability.
    weights |= {name: torch.ones(32) for name in weights if "norm" in name and name.endswith("weight")}
    weights |= {name: 0 * tensor for name, tensor in weights.items() if name.endswith("bias")}
    weights["head.weight"] /= 6
    shutil.rmtree(MODEL, ignore_errors=True)
    write_model(MODEL, student.start_from(weights), "fp16")
