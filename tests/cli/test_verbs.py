import csv
import json
import re
import shutil
import subprocess
import sys

import pytest

import tiny
from unite_sdk import __version__
from unite_sdk.demo import run as demo


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "unite_sdk", "adapt", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--source" in result.stdout
    assert not {line.split("|")[-1].strip() for line in result.stderr.splitlines()} & {"torch", "numpy", "av"}


def test_the_version_and_whole_summaries(unite):
    assert unite("--version")[:2] == (0, f"{__version__}\n")
    assert "...\n" not in unite("--help")[1].partition("Commands:")[2]


def test_predict_answers_in_order_and_carries_on(finished_run, domains, unite, tmp_path):
    (tmp_path / "empty.mp4").touch()
    paths = [domains / "test/right/0.mp4", tmp_path / "empty.mp4", tmp_path / "absent.mp4", domains / "test/left/0.mp4"]
    status, output, _ = unite("predict", finished_run, *paths, "--json")
    first, empty, absent, last = answers = [json.loads(line) for line in output.splitlines()]
    assert status == 1
    assert [answer["path"] for answer in answers] == list(map(str, paths))
    assert list(first) == ["path", "label", "confidence", "probabilities", "views"]
    assert (first["label"], last["label"], first["views"]) == ("right", "left", 9)  # two of its clips coincide
    assert empty == {"path": str(paths[1]), "error": "the file is empty"}
    assert "does not exist" in absent["error"]


def test_names_stay_text_in_the_terminal_and_in_a_spreadsheet(finished_run, domains, unite, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1.mp4", "[bold]a;b,\x1b[2J.mp4"]
    for name in names:
        shutil.copy(domains / "test/left/0.mp4", name)
    _, output, _ = unite("predict", finished_run, *names, "--csv", "out.csv")
    assert "[bold]a;b,\\x1b[2J.mp4: left" in output
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [(row["path"], row["label"]) for row in rows] == [("'=1+1.mp4", "left"), (names[1], "left")]


def test_csv_does_not_overwrite_an_input(finished_run, unite, tmp_path):
    (tmp_path / "list.csv").write_text("mine")
    assert unite("predict", finished_run, tmp_path / "list.csv", "--csv", tmp_path / "list.csv")[0] == 2
    assert (tmp_path / "list.csv").read_text() == "mine"


def test_evaluate_matches_class_spellings_and_counts_what_it_could_not_read(finished_run, domains, unite, tmp_path):
    shutil.copytree(domains / "test/left", tmp_path / "Left")
    shutil.copytree(domains / "test/right", tmp_path / "RIGHT")
    (tmp_path / "Left/0.mp4").rename(tmp_path / "RIGHT/mislabelled.mp4")
    (tmp_path / "Left/empty.mp4").touch()
    status, output, messages = unite("evaluate", finished_run, tmp_path, "--json")
    assert status == 1
    assert "empty.mp4" in messages
    assert json.loads(output) == {
        "videos": 12,
        "unreadable": 1,
        "top1": pytest.approx(100 * 11 / 12),
        "top5": None,
        "mean_class": pytest.approx((100 + 100 * 6 / 7) / 2),
        "per_class": {"left": 100, "right": pytest.approx(100 * 6 / 7)},
        "confusion": {"left": {"left": 5, "right": 0}, "right": {"left": 1, "right": 6}},
        "mean_views": 9,
    }
    assert "on 12 videos; 1 more could not be read" in unite("evaluate", finished_run, tmp_path)[1]


def test_inspect(domains, tiny_clip, unite, tmp_path):
    target = shutil.copytree(domains / "target", tmp_path / "target")
    shutil.copy(domains / "source/left/0.mp4", target / "copy.mp4")
    (target / "empty.mp4").touch()
    arguments = ["inspect", "--source", domains / "source", "--target", target, "--set", f"teacher={tiny_clip}"]
    status, output, _ = unite(*arguments, "--json")
    found = json.loads(output)
    assert status == 1
    assert found["classes"] == {"left": 6, "right": 6}
    assert found["target"]["sizes"] == {"64x48": 13}
    assert found["source"]["seconds"]["median"] == pytest.approx(12 / 25)
    assert found["source"]["look"]["brightness"] > 3 * found["target"]["look"]["brightness"]
    assert found["unreadable"] == {str(target / "empty.mp4"): "the file is empty"}
    assert found["duplicates"] == [[str(domains / "source/left/0.mp4"), str(target / "copy.mp4")]]
    assert found["cache_bytes"] > 25 * 12 * 224 * 298 * 3
    _, output, messages = unite(*arguments)
    assert "takes about" in output
    assert len(re.findall(r"\d [MG]B", output + messages)) == 1
    assert re.search(r"brightness .* no: exposure is evened out", output)


def test_inspect_tells_a_file_that_is_named_twice_from_a_copy(domains, tiny_clip, unite):
    places = "--source", domains / "source", "--target", domains / "source/../source/left"
    output = unite("inspect", *places, "--set", f"teacher={tiny_clip}")[1]
    assert "Identical" not in output
    assert f"Named in both the source and the target: {domains / 'source/left/0.mp4'} and 5 more" in output
    assert "No difference here matters" in output


def test_demo_draws_adapts_and_scores_held_out_videos(tiny_clip, unite, tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "_VIDEOS_PER_CLASS", {"source": 2, "target": 2, "test": 2})
    monkeypatch.setattr(demo, "_SETTINGS", tiny.settings(tiny_clip) | {"stages": "finetune", "finetune.steps": 2})
    status, output, _ = unite("demo", "--out", tmp_path, "--device", "cpu")
    report = json.loads((tmp_path / "run/report.json").read_text())
    assert status == 0
    assert f"{report['accuracy']['adapted']:.1f}% of 8 videos" in output
    assert len({path.read_bytes() for path in tmp_path.rglob("*.mp4")}) == 24
