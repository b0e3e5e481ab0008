import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unite_sdk.datasets import lists
from unite_sdk.datasets.discovery import find_labelled, find_videos
from unite_sdk.datasets.text import decode
from unite_sdk.errors import UniteError


@pytest.fixture
def parse(tmp_path):
    for name in ("v/a.mp4", "v/b c.mp4", "frames/img_1.jpg", "frames/img_2.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()

    def parse(text):
        (tmp_path / "list.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        videos, labels = find_labelled(tmp_path / "list.csv")
        return [
            (str(video.path.relative_to(tmp_path)), label, *([video.start, video.end] if video.end else []))
            for video, label in zip(videos, labels, strict=True)
        ]

    return parse


@pytest.mark.parametrize(
    "text",
    [
        "path,label\nv/a.mp4,0\nv/b c.mp4,1\n",
        "v/a.mp4,0\nv/b c.mp4,1",
        "v/a.mp4,0.0\nv/b c.mp4,1.0",
        "v/a.mp4 0\nv/b c.mp4 1\n",
        "v/a.mp4\t0\nv/b c.mp4\t1\n",
        "7\t0\tv/a.mp4\n8\t1\tv/b c.mp4\n",
        "7 0 v/a.mp4\n8 1 v/b c.mp4\n",
        "0,v/a.mp4\n1,v/b c.mp4\n",
        '\ufeffsep=;\r\nMy clips;;\r\n;;\r\nClass;Notes;File Name\r\n0;"a; b";v\\a.mp4\r\n 1 ;;"v\\b c.mp4"\r\n;;\r\n',
        "My clips\n\nv/a.mp4,0\nv/b c.mp4,1\n",
        "#,video_name,tag\n1,v/a.mp4,0\n2,v/b c.mp4,1\n",
        "id,location,label\n1,v/a.mp4,0\n2,v/b c.mp4,1\n",
        "Video\nvideo,video_name,label_id\nv/a.mp4,first,0\nv/b c.mp4,second,1\n",
        "path,label,duration,width,height,recorded_time\nv/a.mp4,0,4,3,4,2024-01-02\nv/b c.mp4,1,5,3,4,2024-01-03",
        "path,label,start,end\nv/a.mp4,0,,\nv/b c.mp4,1,,\n",
        "v/a.mp4,0\nv/b c.mp4,1\nTotal,1\n",
        "v/a,0\nv/b c,1\n",
        "video_id;class\rv/a;0\rv/b c;1\r",
        "# made by hand\nv/a.mp4, 0,,\n\nv/b c.mp4, 1,,\nv/a.mp4, 0,,\n",
    ],
)
def test_layouts_give_the_same_rows(parse, text):
    assert parse(text) == [("v/a.mp4", "0"), ("v/b c.mp4", "1")]


@pytest.mark.parametrize(
    "text",
    [
        "path,start,end,label\nv/a.mp4,1.5,75,wave\n",
        "v/a.mp4,1.5,75,wave\n",
        "v/a.mp4,1.5E+00,7.5E+01,wave\n",
        "v/a.mp4 wave 1.5 75\n",
        "video;label;Start (s);End (s)\nv/a.mp4;wave;1,5;0:01:15\n",
    ],
)
def test_start_and_end_times(parse, text):
    assert parse(text) == [("v/a.mp4", "wave", 1.5, 75)]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_excels_encodings(parse, tmp_path, encoding):
    (tmp_path / "café.mp4").touch()
    assert parse("path\tlabel\r\ncafé.mp4\tgrüßen\r\n".encode(encoding)) == [("café.mp4", "grüßen")]


@given(st.text("aZ1_/é€½°ßœ“бег走🙂", max_size=30), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_unicode_is_never_taken_for_a_code_page(text, encoding):
    assert decode(text.encode(encoding)) == text


def test_mmaction2_frame_folders(parse):
    assert parse("frames 2 5\n") == [("frames", "5")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("v/a.mp4,1,2,3\n", "line 1: cannot tell what the columns"),
        ("v/a.mp4 3 7\n", "line 1: cannot tell what the columns"),
        ("v/a.mp4\n", "no label column"),
        ("path,label\nv/a.mp4,0\nv/b c.mp4,\n", "line 3: the label is missing"),
        ("path,label\nv/a.mp4,sit, then stand\n", "line 2: more cells"),
        ('path,label\nv/a.mp4,"sit\nv/b c.mp4,stand\n', "quote"),
        ("v/a.mp4,0\nv/a.mp4,1\n", "labelled both '0' and '1'"),
        ("path,label,start,end\nv/a.mp4,0,5,2\n", "not after its start"),
        ("path,label,start,end\nv/a.mp4,0,soon,2\n", "'soon' is not a time"),
        ("path,class,action\nv/a.mp4,0,1\n", "several columns could be the label"),
        ("other/a.mp4,0\n", "relative to the list's folder"),
        ("v/a.mp4,走る\nv/b c.mp4,歩く\n".encode("cp932"), "Save it as UTF-8"),
        ("v/a.mp4,跑步\n".encode("gbk"), "Save it as UTF-8"),
        ("", "lists no videos"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_explained(parse, text, message):
    with pytest.raises(UniteError, match=message):
        parse(text)


def test_an_oversized_list_is_refused(parse, monkeypatch):
    monkeypatch.setattr("unite_sdk.datasets.text.MAX_TEXT_BYTES", 5)
    with pytest.raises(UniteError, match="larger than"):
        parse("v/a.mp4,0\n")


def test_a_target_list_needs_no_labels_and_its_labels_are_ignored(parse, tmp_path):
    (tmp_path / "target.txt").write_text("v/a.mp4,0\nv/a.mp4,1\nv/b c.mp4\n")
    assert [video.path.name for video in find_videos(tmp_path / "target.txt")] == ["a.mp4", "b c.mp4"]


NAMES = st.text("ab é,;'\"._-1", min_size=1, max_size=8).map(lambda text: f"x{text}x")


@given(st.dictionaries(NAMES, NAMES, min_size=1, max_size=5), st.sampled_from(",;\t"), st.booleans())
def test_whatever_a_csv_writer_saves_reads_back(tmp_path_factory, rows, separator, header):
    folder = tmp_path_factory.mktemp("list")
    expected = [(f"{name}.mp4", label) for name, label in rows.items()]
    for name, _ in expected:
        (folder / name).touch()
    with (folder / "list.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=separator).writerows([("path", "label")] * header + expected)
    assert [(video.path.name, label) for video, label in lists.read_list(folder / "list.csv", True)] == expected
