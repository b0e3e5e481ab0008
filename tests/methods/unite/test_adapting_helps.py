"""Self-training must beat stage 2 where stage 2 is wrong, and must owe that to the target's loss."""

import numpy as np
import pytest

import tiny
from unite_sdk import Adapter
from unite_sdk.export.graphs import GraphExporter
from unite_sdk.video.encode import write_video

CAST = 23
WARMER = np.array([1, 0, -1])


@pytest.fixture(scope="module")
def tinted(tmp_path_factory):
    """A lamp is warm or cool. The new camera's white balance makes every lamp look warmer."""
    root = tmp_path_factory.mktemp("tinted")
    rng = np.random.default_rng(0)
    for split, cast in (("source", 0), ("target", CAST), ("test", CAST)):
        for name, tint in (("warm", 20), ("cool", -20)):
            for number in range(12):
                scene = rng.integers(70, 180, (1, 6, 8, 1)).repeat(8, 1).repeat(8, 2).repeat(4, 0)
                frames = scene + (tint + cast + rng.integers(-5, 6)) * WARMER
                write_video(root / split / name / f"{number}.mp4", frames.astype(np.uint8))
    return root


@pytest.mark.parametrize(("target_weight", "helps"), [(1, True), (0, False)])
def test_self_training_corrects_a_colour_cast(tinted, tiny_clip, tmp_path, monkeypatch, target_weight, helps):
    monkeypatch.setattr(GraphExporter, "export_defaults", lambda _: None)  # the weights are scored instead
    selftrain = {"steps": 40, "rounds": 4, "batch": 8, "lr": 1e-3, "head_lr": 3e-3, "target_weight": target_weight}
    selftrain |= {"source_share": 0.5, "flow": False, "class_shares": {"warm": 1, "cool": 1}}
    settings = tiny.settings(tiny_clip) | {"selftrain": selftrain}
    settings |= {"student.motion": False, "student.trend": False, "student.matrix_rate": 1}
    places = tinted / "source", tinted / "target", tmp_path
    accuracy = Adapter(*places, eval=tinted / "test", settings=settings, device="cpu").fit().report["accuracy"]
    assert (accuracy["adapted"] > accuracy["finetuned"] + 10) == helps
