"""The UNITE paper's table for one benchmark: python run.py daily-da DATA --student-weights b16_ptk710_f8_res224.pth

DATA holds a folder per domain, each with `train.txt` and `test.txt`: the published lists of index, label and path.
The text files here name the labels as the paper's prompts do. Repeat the command to resume.
"""

import argparse
from itertools import permutations
from pathlib import Path
from statistics import mean

from unite_sdk import Adapter

DOMAINS = {
    "daily-da": ("arid", "hmdb", "moments", "kinetics"),
    "sports-da": ("ucf", "sports1m", "kinetics"),
    "ucf-hmdb": ("hmdb", "ucf"),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("benchmark", choices=DOMAINS)
parser.add_argument("data", type=Path)
parser.add_argument("--student-weights")
parser.add_argument("--preset", default="paper")
parser.add_argument("--config")
parser.add_argument("--gpus", type=int, default=1)
parser.add_argument("--out", type=Path, default=Path("runs/published"))
options = vars(parser.parse_args())
benchmark, data, out = (options.pop(name) for name in ("benchmark", "data", "out"))

table = {}
for source, target in permutations(DOMAINS[benchmark], 2):
    run = Adapter(
        data / source / "train.txt",
        data / target / "train.txt",  # its labels are not read
        out / benchmark / f"{source}-{target}",
        eval=data / target / "test.txt",
        classes=Path(__file__).with_name(f"{benchmark}.txt"),
        **options,
    ).fit()
    table[f"{source} to {target}"] = [run.report["accuracy"][name] for name in ("zero_shot", "finetuned", "adapted")]
table["mean"] = [mean(column) for column in zip(*table.values(), strict=True)]

print(f"{'':24}{'CLIP':>10}{'stage 2':>10}{'UNITE':>10}")
for shift, figures in table.items():
    print(f"{shift:24}" + "".join(f"{figure:10.1f}" for figure in figures))
