import json
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import pytest
import torch
import yaml
from PIL import Image

import footage
import kitchen
import tiny
from server import serving
from unite_sdk import HandCentricAdapter, Predictor, UniteError
from unite_sdk.export.folder import save_model
from unite_sdk.methods.handcentric.detector import hands_region
from unite_sdk.methods.networks import load_network
from unite_sdk.runtime.manifest import ModelFolder
from unite_sdk.runtime.tensorrt.build import Profile, build_engine


@pytest.fixture(scope="module")
def with_detector(domains, tmp_path_factory):
    """Class folders, flow and a trained detector."""
    root, rng = tmp_path_factory.mktemp("hands"), np.random.default_rng(0)
    Image.fromarray(footage.sliding_square(True, rng)[0]).save(root / "a.png")
    (root / "hands.csv").write_text("path,xmin,ymin,xmax,ymax\na.png,8,8,30,30\na.png,30,10,60,40\n")
    places = domains / "source", domains / "target", root / "run"
    return HandCentricAdapter(
        *places, hands=root / "hands.csv", eval=domains / "source", preset="cpu", settings=tiny.hand_settings()
    ).fit()


def test_the_export_gives_pytorchs_answers_and_the_reports_accuracy(with_detector, domains):
    exported, reference = (Predictor(with_detector, backend, "cpu") for backend in ("onnx", "torch"))
    blank = np.zeros((8, 48, 48, 3), np.uint8)
    for video in (domains / "test/left/0.mp4", blank):
        assert exported.predict(video).probabilities == pytest.approx(reference.predict(video).probabilities, abs=1e-3)
    detector = load_network(ModelFolder.open(with_detector)).student.extractor.detector
    assert hands_region(detector, torch.zeros(1, 3, 48, 48)).tolist() == [[0, 0, 48, 48]]
    assert exported.evaluate(domains / "source").top1 == with_detector.report["accuracy"]["adapted"] == 100


def test_it_predicts_without_pytorch_and_is_served(with_detector, domains):
    clip = domains / "source/left/0.mp4"
    code = (
        "import sys, unite_sdk as u;"
        "print(u.Predictor(sys.argv[1], device='cpu').predict(sys.argv[2]).label, 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, with_detector, clip]) == b"left False\n"
    with serving(with_detector.path) as (url, _):
        assert httpx.post(f"{url}/predict", files={"file": clip.read_bytes()}).json()["label"] == "left"


def test_predict_takes_an_epic_file_whose_videos_are_elsewhere(with_detector, domains, unite, tmp_path):
    (tmp_path / "videos").mkdir()
    shutil.copyfile(domains / "source/left/0.mp4", tmp_path / "videos/P99_01.MP4")
    (tmp_path / "a.csv").write_text(
        "narration_id,video_id,start_timestamp,stop_timestamp,start_frame,stop_frame\nn,P99_01,00:00:00,00:00:00.48,1,12"
    )
    status, output, _ = unite("predict", with_detector.path, tmp_path / "a.csv", "--frames", tmp_path / "videos")
    assert (status, "P99_01.MP4 [0 s to 0.48 s]: left" in output) == (0, True)


def test_tensorrt_builds_it(with_detector, tmp_path):
    pytest.importorskip("tensorrt_rtx")
    model = ModelFolder.open(with_detector)
    profile = Profile.fitting(model.manifest, "fp32", 1, 8 << 30)
    assert len(build_engine(model.path / "model.onnx", model.manifest, "fp32", profile, tmp_path / "timings")) > 10_000


def test_verbs_nouns_and_given_boxes_one_step_at_a_time(unite, tmp_path, monkeypatch):
    kitchen.write_kitchens(tmp_path, {"source": 16, "target": 4, "test": 4})
    monkeypatch.chdir(tmp_path)
    shorter = {"flow": "none", "tsm.steps": 2, "ta3n.steps": 2, "tsm.optimiser": "sgd", "tsm.partial_norm": True}
    (tmp_path / "tiny.yaml").write_text(yaml.safe_dump(tiny.hand_settings() | shorter, sort_keys=False))
    command = [
        "handcentric",
        "adapt",
        "--source",
        "source.csv",
        "--target",
        "target.csv",
        "--boxes",
        "boxes.csv",
        "--config",
        "tiny.yaml",
        "--preset",
        "cpu",
        "--out",
        "run",
    ]
    assert "extractors has not been run" in unite(*command, "--steps", "align")[2]
    status, _, messages = unite(*command, "--steps", "extractors")
    assert (status, "Step 2 of 2: training" in messages) == (0, True)
    status, _, messages = unite(*command, "--eval", "test.csv")
    assert (status, "tsm-rgb" in messages) == (0, False)
    assert [line[:11] for line in messages.splitlines() if " of 5: " in line] == [f"Step {n} of 5" for n in range(1, 6)]

    with pytest.raises(UniteError, match="--boxes"):
        Predictor("run")
    verb, _, noun = Predictor("run", boxes="boxes.csv").predict("test/0.mp4").label.rpartition(" ")
    assert (verb in kitchen.VERBS, noun in kitchen.NOUNS) == (True, True)
    result = json.loads(unite("evaluate", "run", "test.csv", "--boxes", "boxes.csv", "--json")[1])
    assert list(result) == ["videos", "unreadable", "verb", "noun", "action"]
    extractor, frames = load_network(ModelFolder.open("run")).student.extractor, torch.zeros(2, 4, 48, 48)
    frames[0, 3, 5:20, 10:40] = 1
    assert extractor._regions(frames).tolist() == [[10, 5, 40, 20], [0, 0, 48, 48]]


@pytest.mark.parametrize("version", [2, 3])
def test_a_stored_hand_centric_model_gives_the_answer_it_gave_then(tmp_path, version):
    """Its weights are too large to store, so they are drawn again, under the names and shapes that they had."""
    stored = Path(__file__).parents[2] / f"fixtures/format-{version}-handcentric"
    assert predict_with_drawn_weights(stored, tmp_path) == pytest.approx(
        json.loads((stored / "expected.json").read_text()), abs=2e-3
    )


def predict_with_drawn_weights(stored, folder):
    rng, weights = np.random.RandomState(0), {}
    for name, shape in json.loads((stored / "shapes.json").read_text()).items():
        is_scale = len(shape) == 1 and name.endswith(("weight", "running_var"))
        weights[name] = torch.tensor(
            1.0 * is_scale + rng.normal(0, np.prod(shape[1:]) ** -0.5 if shape[1:] else 0.05, shape)
        ).float()
    video = rng.randint(256, size=(9, 6, 8, 3)).astype(np.uint8).repeat(8, 1).repeat(8, 2)
    save_model(folder, ModelFolder.open(stored).manifest, weights)
    return Predictor(folder, "torch", "cpu").predict(video).probabilities


def test_format_2_named_its_heads_only_in_its_classes(tmp_path):
    manifest = json.loads((Path(__file__).parents[2] / "fixtures/format-2-handcentric/manifest.json").read_text())
    manifest["classes"] = ["verb/take", "verb/put", "noun/salt/pepper"]
    manifest["architecture"]["heads"] = [2, 1]
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    migrated = ModelFolder.open(tmp_path).manifest
    assert (migrated.kind, migrated.view_shape) == ("handcentric", (3, 48, 48, 13))
    assert migrated.heads == {"verb": ["take", "put"], "noun": ["salt/pepper"]}
