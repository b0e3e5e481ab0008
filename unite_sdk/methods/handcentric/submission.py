"""The EPIC-KITCHENS-100 UDA challenge's `test.json`."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from unite_sdk.common.files import holds_something, write_text
from unite_sdk.datasets.actions import Heads, head_slices
from unite_sdk.errors import UniteError

# The supervision levels are those that the baseline and the report declared.
_HEADER = {"version": "0.2", "challenge": "domain_adaptation", "sls_pt": 2, "sls_tl": 3, "sls_td": 3}


def write_submission(path: Path, names: Sequence[str], probabilities: np.ndarray, heads: Heads) -> None:
    """Scores are the logarithms of the ensemble's probabilities, which serve as logits."""
    if holds_something(path) and not path.read_bytes().startswith(json.dumps(_HEADER).removesuffix("}").encode()):
        raise UniteError(f"{path} is not a submission that this run wrote. Move it away, and repeat the command.")
    logs = np.log(probabilities.astype(float) + 1e-30).round(4)
    results = {
        name: {head: dict(enumerate(row[part].tolist())) for head, part in head_slices(heads).items()}
        for name, row in zip(names, logs, strict=True)
    }
    write_text(path, json.dumps(_HEADER | {"results_target": results}))
