import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "unite_sdk"


def imports_of(folder, pattern="*.py"):
    for path in (PACKAGE / folder).rglob(pattern):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


@pytest.mark.parametrize(
    ("folder", "allowed"),
    [
        ("video", {"datasets", "errors", "progress", "video"}),
        ("datasets", {"datasets", "errors", "progress", "video"}),
        ("runtime", {"datasets", "encode", "errors", "files", "progress", "runs", "runtime", "telemetry", "video"}),
        ("serve", {"errors", "progress", "runtime", "serve", "video"}),
    ],
)
def test_the_torch_free_layers_import_only_downwards(folder, allowed):
    names = [name.split(".") for name in imports_of(folder)]
    assert {name[1] for name in names if name[0] == "unite_sdk" and name[1:]} <= allowed
    assert not {name[0] for name in names} & {"torch", "torchvision", "open_clip", "onnx", "safetensors"}


def test_datasets_stands_between_finding_videos_and_decoding_them():
    finding = {"actions", "boxes", "classes", "discovery", "folders", "lists"}
    assert not set(imports_of("datasets")) & {f"unite_sdk.video.{name}" for name in finding}
    for path in (PACKAGE / "video").glob("*.py"):
        uses_datasets = any(name.startswith("unite_sdk.datasets") for name in imports_of("video", path.name))
        assert path.stem in finding or not uses_datasets, path


@pytest.mark.parametrize(
    ("folder", "above"),
    [
        ("models", {"stages", "export", "report", "handcentric"}),
        ("data", {"stages", "export", "report", "handcentric"}),
        ("training", {"stages", "report", "handcentric"}),
        ("stages", {"report", "handcentric"}),
        ("export", {"stages", "report", "handcentric"}),
        ("handcentric", {"stages"}),
    ],
)
def test_the_training_layers_import_only_downwards(folder, above):
    names = {name.split(".")[1] for name in imports_of(folder) if name.startswith("unite_sdk.")}
    assert not names & (above | {"adapter", "cli", "serve"})
