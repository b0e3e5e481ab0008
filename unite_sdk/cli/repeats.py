"""Options that may be given several times. Typer would keep only the last value, without a word."""

from pathlib import Path
from typing import Annotated

from typer import Option

Sources = Annotated[
    list[Path], Option("--source", help="Labelled videos: a folder of class folders, or a list file. Repeatable.")
]
