import csv
import json
import signal
import subprocess
import sys
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import footage
from streaming import Camera
from unite_sdk import Predictor
from unite_sdk.cli.segment_files import SegmentLog
from unite_sdk.runtime.watching.segment import Segment
from unite_sdk.video.encode import write_video

MODEL = Path(__file__).parents[1] / "fixtures/format-2"


def rows_of(path, encoding="utf-8-sig", **dialect):
    with path.open(encoding=encoding, newline="") as file:
        return list(csv.DictReader(file, **dialect))


def spans_of(path):
    return [(row["source"], row["start"], row["end"]) for row in rows_of(path)]


def event(source, start, end=None):
    return Segment(source, start, end, "left", 0.75, "segment" if end else "start", "2026-01-01T00:00:00.000+00:00")


@pytest.fixture(scope="module")
def busy_camera(tmp_path_factory):
    """One action, which goes on for a minute."""
    path = tmp_path_factory.mktemp("busy") / "left.mp4"
    clip = footage.sliding_square(False, np.random.default_rng(1), dark=True)
    write_video(path, np.concatenate([clip] * 125))
    with closing(Camera(path)) as camera:
        yield camera


def watch(camera, log):
    def hear_signals():
        """A shell's background jobs ignore some."""
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)

    url = camera.url.replace("//", "//me:my secret#/@")
    command = [sys.executable, "-m", "unite_sdk", "watch", MODEL, f"Door (1)={url}", "--json", "--csv", log]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=hear_signals)


@pytest.mark.parametrize("names", ["SIGINT", "SIGHUP", "SIGTERM SIGHUP SIGTERM", "SIGKILL"])
def test_a_stop_keeps_the_log_and_the_action_in_progress(busy_camera, tmp_path, names):
    SegmentLog(log := tmp_path / "a.csv").record(event("yesterday", 1, 2))
    with watch(busy_camera, log) as process:
        start = next(line for line in map(json.loads, process.stdout) if line["kind"] == "start")
        for name in names.split():
            process.send_signal(signal.Signals[name])
        last = [start, *map(json.loads, process.stdout)][-1]
    rows = rows_of(log)
    (action,) = [row for row in rows[1:] if row["label"]]
    assert rows[0]["source"] == "yesterday"
    assert (action["source"], action["label"], float(action["start"])) == ("Door (1)", "left", start["start"])
    if names == "SIGKILL":
        assert action["end"] == ""
    else:
        assert process.returncode == 0
        assert float(action["end"]) > start["start"]
        assert float(rows[-1]["end"]) == last["end"]


def test_a_closed_pipe_is_a_clean_stop(busy_camera, tmp_path):
    with watch(busy_camera, tmp_path / "a.csv") as process:
        process.stdout.close()
        assert process.wait(50) == 0
    assert [(row["label"], bool(row["end"])) for row in rows_of(tmp_path / "a.csv") if row["label"]] == [("left", True)]


def test_streams_that_differ_only_in_their_keys_are_told_apart(busy_camera):
    with closing(Predictor(MODEL).watch([f"{busy_camera.url}?key={key}" for key in "ab"])) as segments:
        starts = islice((segment.source for segment in segments if segment.kind == "start"), 2)
        assert sorted(starts) == [busy_camera.url, f"{busy_camera.url} (2)"]


def test_an_action_has_one_row_from_its_start(tmp_path):
    log = SegmentLog(path := tmp_path / "a.csv")
    log.record(event("a", 1))
    log.record(event("b", 2))
    assert spans_of(path) == [("a", "1", ""), ("b", "2", "")]
    log.record(event("a", 1, 3))
    assert spans_of(path) == [("a", "1", "3"), ("b", "2", "")]
    SegmentLog(path).record(event("b", 0, 1))
    assert spans_of(path) == [("a", "1", "3"), ("b", "2", ""), ("b", "0", "1")]


def test_two_processes_and_rotation_lose_no_row(tmp_path):
    path = tmp_path / "a.csv"
    first, second = SegmentLog(path), SegmentLog(path)
    first.record(event("a", 1))
    second.record(event("b", 2, 3))
    first.record(event("a", 1, 4))
    first.record(event("a", 5))
    path.rename(tmp_path / "old.csv")
    first.record(event("a", 5, 6))
    assert spans_of(tmp_path / "old.csv") == [("a", "1", ""), ("b", "2", "3"), ("a", "1", "4"), ("a", "5", "")]
    assert spans_of(path) == [("a", "5", "6")]


@pytest.mark.parametrize(
    ("encoding", "delimiter", "point"),
    [("utf-8-sig", ",", "."), ("utf-8", ",", "."), ("cp1252", ";", ","), ("utf-16", "\t", ".")],
)
def test_a_log_that_a_spreadsheet_saved_is_continued_in_its_style(tmp_path, encoding, delimiter, point):
    text = "checked|label|source|start|end|confidence|time|error\r\nyes|left|Tür Süd|1.5|2|0.75|noon|"
    saved = text.replace("|", delimiter).replace(".", point).encode(encoding)
    (path := tmp_path / "a.csv").write_bytes(saved)
    SegmentLog(path).record(event("Tür Süd", 3.5, 4))
    assert path.read_bytes().startswith(saved)
    assert [(row["checked"], row["source"], row["start"]) for row in rows_of(path, encoding, delimiter=delimiter)] == [
        ("yes", "Tür Süd", f"1{point}5"),
        ("", "Tür Süd", f"3{point}5"),
    ]


def test_half_a_row_does_not_swallow_the_next(tmp_path):
    SegmentLog(path := tmp_path / "a.csv").record(event("a", 1, 2))
    path.write_bytes(path.read_bytes()[:-12])
    SegmentLog(path).record(event("b", 3, 4))
    assert spans_of(path) == [("a", "1", "2"), ("b", "3", "4")]


def test_a_live_source_adds_to_no_other_file(busy_camera, unite, tmp_path):
    (tmp_path / "a.csv").write_text("path,start,end,label\n")
    assert unite("watch", MODEL, busy_camera.url, "--csv", tmp_path / "a.csv")[0] == 2
    assert (tmp_path / "a.csv").read_text() == "path,start,end,label\n"


def test_a_url_with_no_scheme_is_explained_without_its_password(unite, tmp_path):
    status, output, messages = unite("watch", MODEL, "me:secret@127.0.0.1/a", "--csv", tmp_path / "a.csv")
    assert (status, "SCHEME://" in output) == (1, True)
    assert "secret" not in f"{output} {messages} {rows_of(tmp_path / 'a.csv')}"
