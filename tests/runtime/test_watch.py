import csv
import json
import subprocess
import sys
import threading
from itertools import islice, pairwise
from pathlib import Path

import av
import numpy as np
import pytest

import footage
from streaming import Camera
from unite_sdk import Predictor
from unite_sdk.runtime.watching.events import Event, score_events
from unite_sdk.runtime.watching.live import LiveBuffer
from unite_sdk.runtime.watching.segment import Segment
from unite_sdk.runtime.watching.timeline import Segmenter, Step, Verdict
from unite_sdk.video.encode import write_video
from unite_sdk.video.streams import Sample

WINDOW = 12 / 25


@pytest.fixture(scope="module")
def predictor(finished_run):
    return Predictor(finished_run)


@pytest.fixture
def cameras(recording):
    started = []
    yield lambda: started.append(Camera(recording[0], speed=4)) or started[-1]
    for camera in started:
        camera.close()


def test_events_are_found_and_idle_time_never_reaches_the_model(finished_run, recording):
    predictor = Predictor(finished_run)
    segments = list(predictor.watch(recording[0]))
    found = [(segment.start, segment.end, segment.label) for segment in segments if segment.label]
    assert found == [pytest.approx(event, abs=WINDOW / 2) for event in recording[1]]
    assert [segments[0].start, segments[-1].end] == [0, pytest.approx(4 * 92 / 25)]
    assert all(before.end == after.start for before, after in pairwise(segments))
    assert predictor.classifier.run.views < 3 * 4 * 5  # of 3 * 60


def test_clips_joined_end_to_end(predictor, tmp_path):
    rng, labels = np.random.default_rng(1), ["left", "right", "left"]
    clips = [footage.sliding_square(label == "right", rng, dark=True) for label in labels for _ in range(3)]
    write_video(tmp_path / "joined.mp4", np.concatenate(clips))
    found = [(segment.start, segment.label) for segment in predictor.watch(tmp_path / "joined.mp4") if segment.label]
    assert found == [(pytest.approx(3 * WINDOW * place, abs=WINDOW), label) for place, label in enumerate(labels)]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [("aaabaaa", "a"), ("aaa..aaa", "a"), ("aaa....aaa", "a.a"), ("aaabbb", "ab"), ("..a...", "."), ("aabcbcbc", "a.")],
)
def test_blips_and_short_pauses_are_smoothed_away(steps, expected):
    verdicts = [Verdict(Step(at, at + 1, True), step.strip(".") or None, 1, at) for at, step in enumerate(steps)]
    segmenter = Segmenter("", hold=2, patience=4)
    given = [each for verdict in verdicts for each in segmenter.add(verdict)] + list(segmenter.finish())
    segments = [each for each in given if each.kind == "segment"]
    assert "".join(segment.label or "." for segment in segments) == expected
    assert sum(segment.end - segment.start for segment in segments) == len(steps)


def test_every_output(finished_run, recording, unite, tmp_path):
    files = {"--csv": tmp_path / "a.csv", "--vtt": tmp_path / "a.vtt", "--annotate": tmp_path / "a.mp4"}
    status, output, _ = unite("watch", finished_run, f"cmd={recording[0]}", "--json", *sum(files.items(), ()))
    lines = [json.loads(line) for line in output.splitlines()]
    assert status == 0
    assert {tuple(line) for line in lines} == {("source", "start", "end", "label", "confidence", "box", "id", "model")}
    with files["--csv"].open(encoding="utf-8-sig") as file:
        assert [(row["source"], row["label"] or None) for row in csv.DictReader(file)] == [
            ("cmd", line["label"]) for line in lines
        ]
    assert files["--vtt"].read_text().count(" --> ") == 4
    with av.open(str(files["--annotate"])) as video:
        captioned = [frame.to_ndarray(format="gray").max() > 200 for frame in video.decode(video=0)]
    assert (len(captioned), captioned[10], captioned[46]) == (4 * 92, False, True)
    assert unite("watch", finished_run, recording[0], "--annotate", recording[0])[0] == 2


def test_a_bad_file_does_not_stop_the_others(finished_run, recording, domains, unite, tmp_path):
    status, output, _ = unite("watch", finished_run, tmp_path / "absent.mp4", recording[0], domains / "test/left/0.mp4")
    assert status == 1
    assert "absent.mp4: ERROR: no such file" in output
    assert output.count(" left (") == 3


def test_events_are_scored(finished_run, recording, unite, tmp_path):
    rows = [f"{recording[0]},{start},{end},{label}" for start, end, label in recording[1][:3]]
    (tmp_path / "events.csv").write_text("\n".join(["path,start,end,label", *rows]))
    result = json.loads(unite("evaluate", finished_run, tmp_path / "events.csv", "--events", "--json")[1])
    assert [result["per_class"][name]["recall"] for name in ("left", "right")] == [100, 100]
    assert result["per_class"]["left"]["false_alarms_per_hour"] == pytest.approx(1 / result["hours"])
    assert 0 < result["overall"]["delay"] < 2 * WINDOW
    assert "False alarms" in unite("evaluate", finished_run, tmp_path / "events.csv", "--events")[1]


def test_event_arithmetic():
    spans = [(0, 10, None), (10, 30, "a"), (30, 100, "b"), (100, 1800, None)]
    segments = [Segment("f", start, end, label, 1, reported=start + 2) for start, end, label in spans]
    result = score_events([Event("f", 9, 20, "a"), Event("f", 91, 120, "a")], segments, ["a", "b"], 0)
    assert [vars(score) for score in result.per_class.values()] == [
        {"events": 2, "recall": 50, "delay": 3, "false_alarms_per_hour": 0},
        {"events": 0, "recall": None, "delay": None, "false_alarms_per_hour": 2},
    ]
    assert result.idle_labelled == pytest.approx(100 * 71 / 1760)


def test_a_stream_that_is_cut_and_restored_does_not_disturb_another(predictor, cameras, recording):
    steady, shaky, seen = cameras(), cameras(), {"steady": [], "shaky": []}
    for segment in islice(predictor.watch({"steady": steady.url, "shaky": shaky.url}), 200):
        if segment.kind != "segment":
            seen[segment.source].append(segment.label or ("down" if segment.end is None else "up"))
            assert segment.time
        if segment.source == "shaky":
            shaky.is_up = seen["shaky"] != ["left"]
        if len(seen["steady"]) >= 4 and "left" in seen["shaky"][2:]:
            break
    assert seen["steady"][:4] == [label for *_, label in recording[1]]
    assert [word for word in seen["shaky"] if word != "right"][:4] == ["left", "down", "up", "left"]


def test_the_camera_example_reports_an_action(finished_run, cameras):
    command = [sys.executable, Path(__file__).parents[2] / "examples/camera.py", finished_run, cameras().url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        line = process.stdout.readline()
        process.kill()
    assert line.endswith(" left\n")


def test_a_slow_model_loses_the_oldest_frames_and_counts_them():
    delivered = threading.Event()

    def samples():
        yield from (Sample(time, None) for time in range(1000))
        delivered.set()

    buffer = LiveBuffer(samples(), 10, threading.Event())
    delivered.wait()
    times = [sample.time for run in buffer for sample in run]
    assert len(times) <= 10
    assert times == list(range(buffer.dropped, 1000))


def test_a_failing_stream_does_not_print_its_credentials(finished_run, cameras):
    camera = cameras()
    camera.is_up = False
    url = camera.url.replace("//", "//me:secret@") + "?token=secret"
    result = subprocess.run(
        [sys.executable, "-m", "unite_sdk", "watch", finished_run, url], capture_output=True, text=True
    )
    assert result.returncode == 1
    assert f"{camera.url}: ERROR" in result.stdout
    assert "secret" not in result.stdout + result.stderr


def test_a_single_frame_can_be_annotated(finished_run, unite, tmp_path):
    write_video(tmp_path / "one.mp4", np.zeros((1, 48, 64, 3), np.uint8))
    assert unite("watch", finished_run, tmp_path / "one.mp4", "--annotate", tmp_path / "out.mp4")[0] == 0
    assert (tmp_path / "out.mp4").stat().st_size > 0
