"""Arguments that several verbs share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Model = Annotated[Path, Argument(help="A run folder, or its model/ folder.")]
Source = Annotated[Path, Option(help="Labelled videos: a folder of class folders, or a list file.")]
Target = Annotated[Path, Option(help="Unlabelled videos: any folder tree, or a list file.")]
Out = Annotated[Path, Option(help="The run folder. An unfinished run in it resumes.")]
Classes = Annotated[Path | None, Option(help="A file of class names, for lists whose labels are numbers.")]
Preset = Annotated[str, Option(help="auto, cpu, edge, base or paper.")]
Assignments = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")]
Backend = Annotated[str, Option(help="auto, onnx or torch.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Json = Annotated[bool, Option("--json", help="Print JSON and nothing else.")]
