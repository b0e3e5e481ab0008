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
Backend = Annotated[str, Option(help="auto, tensorrt, onnx, openvino or torch.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Json = Annotated[bool, Option("--json", help="Print JSON and nothing else.")]
Precision = Annotated[str, Option(help="auto, fp32, fp16, bf16, int8 or fp8.")]
Fast = Annotated[bool, Option("--fast", help="Compute only the views that each video needs.")]
Window = Annotated[float | None, Option(help="Seconds. By default, the length of a typical training clip.")]
Boxes = Annotated[Path | None, Option(help="Hand boxes for the videos' frames, for a hand-centric model.")]
Frames = Annotated[Path | None, Option(help="Where EPIC's frames or videos are. By default, beside its files.")]
Eval = Annotated[Path | None, Option(help="Labelled target videos, only to report accuracy on.")]
Negatives = Annotated[Path | None, Option(help="The site's own footage, in which none of the actions happens.")]
ConfigFile = Annotated[Path | None, Option(help="A YAML file of settings.")]
Host = Annotated[str, Option(help="Any address but loopback needs an API key.")]
ApiKey = Annotated[str | None, Option(envvar="UNITE_API_KEY", help="Prefer the variable: `ps` shows flags.")]
Seed = Annotated[int | None, Option(help="0 by default.")]
