"""Whatever a file holds, a reader answers or explains."""

import random
from contextlib import suppress

import pytest

from unite_sdk.datasets.actions import find_actions
from unite_sdk.datasets.boxes import read_picture_boxes, read_video_boxes
from unite_sdk.datasets.classes import read_class_names
from unite_sdk.errors import UniteError

SAMPLES = [
    ("a.csv", "path,start,end,label\na.mp4,1.5,0:02,wave\nb,1,2,run\n"),
    ("a.csv", "path;start_frame;duration_frames;verb;noun\na.mp4;1;2;take;cup\n"),
    ("a.txt", "0 1 a.mp4\n1 0 b c.mp4\n"),
    ("a.txt", "a 0\nb 1\n"),
    ("a.csv", "label,youtube_id,time_start,time_end\nwave,a,10,20\n"),
    ("a.csv", "choice,video\nwave,/data/upload/1/0a1b2c31-a.mp4\n"),
    ("a.csv", "narration_id,video_id,start_timestamp,stop_timestamp,start_frame,stop_frame\n1,a.mp4,0:01,0:02,1,9\n"),
    ("a.csv", "path,frame,xmin,ymin,xmax,ymax\na.mp4,0,1,2,30,40\n"),
    ("a.csv", "Title\nid,name,notes\n0,wave,a\n1,run,b\n"),
    ("a.txt", "name\nwave\nrun\n"),
    ("trainlist01.txt", "a.mp4 1\nb.mp4\n"),
    ("wave_test_split1.txt", "a.mp4 1\nb.mp4 2\n"),
    ("a.json", '{"database": {"a": {"subset": "x", "annotations": [{"segment": [0, 1], "label": "wave"}]}}}'),
    ("a.json", '[{"id": "a", "template": "wave"}, {"id": "b", "template": "run"}]'),
    ("a.json", '[{"path": "a.mp4", "label": "wave", "start": 1, "end": 2}]'),
    ("a.json", '{"images":[{"id":1,"file_name":"a.mp4"}],"annotations":[{"image_id":1,"bbox":[1,2,3,4]}]}'),
    ("a.json", '{"wave": 0, "run": 1}'),
]
PIECES = [*',;\t|"\n\r #:./\\-[]{}09é²\0', "", "..", "~/", "1e99", "null", "9" * 5000, "x" * 300, "\\ud800", "\\u0000"]
READERS = [
    lambda path: find_actions(path, labelled=True, split="train"),
    lambda path: find_actions(path, labelled=False),
    lambda path: read_class_names(path, ["0", "1"]),
    read_picture_boxes,
    read_video_boxes,
]
ROUNDS = 25


@pytest.mark.parametrize(("name", "sample"), SAMPLES)
def test_a_damaged_file_gives_no_traceback(tmp_path, name, sample):
    for video in ("a.mp4", "b.mp4"):
        (tmp_path / video).touch()
    rng = random.Random(sample)
    for _ in range(ROUNDS):
        text = sample
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(PIECES) + text[at + rng.choice([0, 0, 1, 3, 12, 99]) :]
        (tmp_path / name).write_text(text, encoding=rng.choice(["utf-8", "utf-16", "cp1252"]))
        for read in READERS:
            with suppress(UniteError):
                read(tmp_path / name)
