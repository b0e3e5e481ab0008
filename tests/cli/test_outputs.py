"""No output replaces a file that we did not write, or results with none."""

import csv
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from unite_sdk import Predictor
from unite_sdk.errors import UniteError
from unite_sdk.methods.handcentric.submission import write_submission
from unite_sdk.video.encode import write_video

MODEL = Path(__file__).parents[1] / "fixtures/format-2"
URL = "rtsp://me:my secret@cam/a"
ANSWERS = '\ufeff"path","label","confidence","error","up"\r\n"old.mp4","up",1.0,"",1.0\r\n'
HEADER = '\ufeff"source","start","end","label","confidence","time","error"\r\n'
SEGMENTS = HEADER + '"old.mp4",0,1.5,"up",0.9,"",""\r\n'
LOG = HEADER + '"door",0,1.5,"up",0.9,"2026-01-01T00:00:00.000+00:00",""\r\n'


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def clip(domains):
    return domains / "test/left/0.mp4"


@pytest.mark.parametrize(
    ("verb", "flag", "content"),
    [
        ("predict", "--csv", "path,label\na.mp4,left\n"),
        ("predict", "--csv", "\ufeffpath,label,confidence,error\r\na.mp4,corrected in Excel,1,\r\n"),
        ("predict", "--csv", SEGMENTS),
        ("watch", "--csv", "path,start,end,label\na.mp4,0,1,left\n"),
        ("watch", "--csv", ANSWERS),
        ("watch", "--csv", LOG),
        ("watch", "--vtt", "WEBVTT\n\n00:00:00.000 --> 00:00:01.000\nHello\n"),
    ],
)
def test_another_file_is_left_alone(unite, clip, tmp_path, verb, flag, content):
    path = tmp_path / f"mine.{flag[2:]}"
    path.write_bytes(content.encode())
    status, _, messages = unite(verb, MODEL, clip, flag, path)
    assert (status, "would overwrite" in messages) == (2, True)
    assert path.read_bytes() == content.encode()


@pytest.mark.parametrize(("height", "options"), [(480, {}), (48, {"preset": "veryfast"})])
def test_a_forgotten_name_does_not_cost_the_first_video(unite, clip, tmp_path, height, options):
    write_video(tmp_path / "a.mp4", np.zeros((2, height, 640, 3), np.uint8), **options)
    before = (tmp_path / "a.mp4").read_bytes()
    assert unite("watch", MODEL, "--annotate", tmp_path / "a.mp4", clip)[0] == 2
    assert (tmp_path / "a.mp4").read_bytes() == before


@pytest.mark.parametrize(
    ("verb", "flag", "name"),
    [
        ("predict", "--csv", "a.csv"),
        ("watch", "--csv", "a.csv"),
        ("watch", "--vtt", "a.vtt"),
        ("watch", "--annotate", "a.mp4"),
    ],
)
def test_our_own_output_is_replaced_by_results_only(unite, clip, domains, tmp_path, verb, flag, name):
    path = tmp_path / name
    path.touch()
    assert unite(verb, MODEL, clip, flag, path)[0] == 0
    first = path.read_bytes()
    assert unite(verb, MODEL, tmp_path / "mistyped.mp4", flag, path)[0] == 1
    assert path.read_bytes() == first
    assert unite(verb, MODEL, domains / "test/right/0.mp4", flag, path)[0] == 0
    assert path.read_bytes() != first
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("verb", "content"), [("predict", ANSWERS), ("watch", SEGMENTS)])
def test_an_earlier_releases_table_is_replaced_through_a_link(unite, clip, tmp_path, verb, content):
    (tmp_path / "a.csv").write_bytes(content.encode())
    (tmp_path / "link.csv").symlink_to("a.csv")
    assert unite(verb, MODEL, clip, "--csv", tmp_path / "link.csv")[0] == 0
    assert {next(iter(row.values())) for row in rows_of(tmp_path / "a.csv")} == {str(clip)}


def test_errors_are_written_where_there_is_nothing_to_lose(unite, tmp_path):
    status, output, messages = unite("predict", MODEL, URL, "--csv", tmp_path / "a.csv")
    (row,) = rows_of(tmp_path / "a.csv")
    assert (status, row["path"]) == (1, "rtsp:/cam/a")
    assert "secret" not in f"{output} {messages} {row}"


@pytest.mark.parametrize("arguments", [["watch", URL, "a.mp4"], [URL], ["cache", URL]])
def test_a_misplaced_url_shows_no_password(unite, arguments):
    status, _, messages = unite(*arguments)
    assert status
    assert "cam/a" in messages
    assert "secret" not in messages


@pytest.mark.parametrize("verb", ["predict", "watch"])
def test_a_closed_pipe_does_not_cost_the_file(domains, tmp_path, verb):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "unite_sdk", verb, MODEL, domains / "test", "--csv", tmp_path / "a.csv"]
    assert subprocess.run(command, stdout=writer, stderr=writer).returncode == 0
    os.close(writer)
    assert len({next(iter(row.values())) for row in rows_of(tmp_path / "a.csv")}) == 12


def test_a_warning_is_said_and_gets_a_last_column(unite, clip, tmp_path, monkeypatch):
    unite("predict", MODEL, clip, "--csv", tmp_path / "a.csv")
    columns = ["path", "label", "confidence", "error", "left", "right"]
    assert list(rows_of(tmp_path / "a.csv")[0]) == columns
    whole = Predictor(MODEL).predict(clip)
    monkeypatch.setattr(Predictor, "stream", lambda *_: [whole, replace(whole, warning="1 frame is damaged")])
    status, output, messages = unite("predict", MODEL, clip, "--csv", tmp_path / "a.csv")
    rows = rows_of(tmp_path / "a.csv")
    assert (status, "damaged" in output) == (0, False)
    assert f"Warning: {clip}: 1 frame is damaged" in messages
    assert list(rows[0]) == [*columns, "warning"]
    assert [row["warning"] for row in rows] == ["", "1 frame is damaged"]


def test_a_submission_replaces_only_a_submission(tmp_path):
    path = tmp_path / "test.json"
    for name in ("first", "second"):
        write_submission(path, [name], np.ones((1, 2)), {"verb": ["take"], "noun": ["cup"]})
        assert name in path.read_text()
    path.write_text('{"mine": 1}')
    with pytest.raises(UniteError, match="not a submission"):
        write_submission(path, ["third"], np.ones((1, 2)), {"verb": ["take"], "noun": ["cup"]})
    assert path.read_text() == '{"mine": 1}'


def test_the_demo_draws_nothing_among_other_videos(unite, domains, tmp_path):
    shutil.copytree(domains / "source", tmp_path / "videos/source")
    before = set(tmp_path.rglob("*"))
    assert "the demo did not draw" in unite("demo", "--out", tmp_path, "--device", "cpu")[2]
    assert set(tmp_path.rglob("*")) == before


def test_clearing_the_cache_spares_other_files(unite, tmp_path, monkeypatch):
    monkeypatch.setenv("UNITE_CACHE", str(tmp_path))
    (tmp_path / "frames").mkdir()
    for name in (f"{'0' * 32}.frames", "mine.frames", "0001.jpg"):
        (tmp_path / "frames" / name).touch()
    assert unite("cache", "--clear")[0] == 0
    assert {path.name for path in (tmp_path / "frames").iterdir()} == {"mine.frames", "0001.jpg"}


@pytest.mark.parametrize("variables", [{"RANK": "1"}, {"RANK": "1", "WORLD_SIZE": "2"}])
def test_a_clusters_variables_do_not_hide_errors(tmp_path, variables):
    command = [sys.executable, "-m", "unite_sdk", "predict", tmp_path / "absent", "a.mp4"]
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert (result.returncode, result.stderr[:7]) == (1, "Error: ")
