import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from footage import encode, numbered_frames
from unite_sdk import Predictor
from unite_sdk.datasets.discovery import find_labelled, find_videos
from unite_sdk.errors import UniteError


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds 4 s at 25 frames a second."""
    return encode(tmp_path_factory.mktemp("times") / "a.mp4", numbered_frames(100, 32, 32)).parent


@pytest.fixture
def spans(folder):
    def spans(text):
        (folder / "list.csv").write_text(text)
        return [(video.start, video.end) for video in find_labelled(folder / "list.csv")[0]]

    return spans


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("start_sec,end_sec", "1.6,2.08"),
        ("begin,end", "1.6 s,2.08s"),
        ("from,to", "0:01.6,0:00:02.080"),
        ("onset,offset", "1.6,2.08"),
        ("tStart,tEnd", "1.6,2.08"),
        ("Start (in seconds),End (in seconds)", "1.6,2.08"),
        ("Begin Time - hh:mm:ss.ms,End Time - hh:mm:ss.ms", "00:00:01.600,00:00:02.080"),
        ("start,duration", "1.6,.48"),
        ("start (s),duration (ms)", "1.6,480"),
        ("start,end,duration", "1.6,2.08,4"),
        ("Start [ms],End [ms]", '"1,600","2,080"'),
        ("start_frame,end_frame", "40,52"),
        ("First frame,Length (frames)", "40.0,12"),
        ("start_frame,end_frame,start_time,end_time", "1,2,1.6,2.08"),
    ],
)
def test_time_columns(spans, headings, cells):
    assert spans(f"path,{headings},label\na.mp4,{cells},wave\n") == [pytest.approx((1.6, 2.08))]


def test_a_header_in_a_comment_keeps_its_units(spans):
    assert spans("# path start_frame end_frame label\na.mp4 25 50 wave\n") == [(1, 2)]


def test_frame_numbers_follow_a_variable_rate(spans, folder):
    encode(folder / "uneven.mkv", numbered_frames(4, 32, 32), stamps=[0, 1, 10, 15])
    assert spans("path,start_frame,end_frame,label\nuneven.mkv,2,3,wave\n") == [pytest.approx((0.4, 0.6))]
    encode(folder / "jump.mkv", numbered_frames(4, 32, 32), stamps=[0, 1, 25000, 25001])
    assert spans("path,start_frame,end_frame,label\njump.mkv,2,4,wave\n") == [pytest.approx((1000, 1000.08))]


@pytest.mark.parametrize(
    ("rows", "span"),
    [
        ("a.mp4;1,600;2,080;wave", (1.6, 2.08)),
        ("a.mp4\t0,480\t1,600\twave", (0.48, 1.6)),
        ('a.mp4,"1,600","2,080.5",wave', (1600, 2080.5)),
        ("a.mp4;1.600,5;2 080,5;wave", (1600.5, 2080.5)),
        ("a.mp4,1,end,wave", (1, None)),
    ],
)
def test_times_as_spreadsheets_write_them(spans, rows, span):
    assert spans(rows[5].join(["path", "start", "end", "label"]) + "\n" + rows) == [span]


@pytest.mark.parametrize(
    ("headings", "cells", "message"),
    [
        ("start,end", '"1,600","2,080"', "could be 1.600 or 1600"),
        ("start,end", "1,", "line 3: the end is empty"),
        ("start,end", ",", "line 3: the start is empty"),
        ("start,end", "-1,2", "is negative"),
        ("start,notes", "1,2", "no end or duration"),
        ("start_frame,duration", "1,2", "different units"),
        ("start_ms,end", "1,2", "different units"),
        ("start_frame,end_frame", "1.5,2", "not a whole number"),
        ("start (ticks),end (ticks)", "1,2", "'start \\(ticks\\)' seems to hold times"),
        ("start_index,end_index", "1,2", "seems to hold times"),
        ("offset,duration", "1,2", "seems to hold times"),
        ("timestamp,notes", "1,2", "seems to hold times"),
        ("frame_id,notes", "1,2", "seems to hold times"),
        ("von,bis", "1,2", "could mark parts"),
        ("von,duration", "1,2", "could mark parts"),
    ],
)
def test_times_that_are_not_understood_are_refused(spans, headings, cells, message):
    with pytest.raises(UniteError, match=message):
        spans(f"path,label,{headings}\na.mp4,run,3,4\na.mp4,wave,{cells}\n")


@pytest.mark.parametrize("cell", ["0:01-0:02", "25 to 50", '"[1.5, 3]"'])
def test_a_range_under_any_heading_is_refused(spans, cell):
    with pytest.raises(UniteError, match="'frames' seems to hold times"):
        spans(f"path,label,frames\na.mp4,wave,{cell}\n")


def test_predicts_probabilities_are_not_times(spans):
    assert spans("path,label,confidence,error,run,wave\na.mp4,wave,0.9,,0.1,0.9\n") == [(None, None)]


def test_an_unlabelled_list_may_leave_times_out(folder):
    (folder / "target.csv").write_text("path,start_sec,end_sec\na.mp4,1,\na.mp4,,\n")
    assert [(video.start, video.end) for video in find_videos(folder / "target.csv")] == [(1, None), (None, None)]


@pytest.fixture(scope="module")
def predictor(request):
    return Predictor(request.config.rootpath / "tests/fixtures/format-2", device="cpu")


@pytest.mark.parametrize("times", ["4.2,4.5", "3,75"])
def test_an_event_past_the_end_is_refused(predictor, folder, times):
    (folder / "events.csv").write_text(f"path,start,end,label\na.mp4,0,4.4,left\na.mp4,{times},left\n")
    with pytest.raises(UniteError, match=rf"a.mp4 \[{times.split(',')[0]} s .* past the end .* lasts 4.00 s"):
        predictor.evaluate_events(folder / "events.csv")


def test_streaming_one_place_does_not_walk_its_letters(predictor, folder, tmp_path):
    (tmp_path / "a.mp4").symlink_to(folder / "a.mp4")
    for place in (str(tmp_path), tmp_path / "a.mp4"):
        assert [(answer.path, answer.error) for answer in predictor.stream(place)] == [(str(tmp_path / "a.mp4"), None)]
    assert len(list(predictor.stream(numbered_frames(12)))) == 1


KNOWN_UNITS = {"": 1, "time": 1, "sec": 1, "seconds": 1, "ms": 1000, "frame": 25, "min": 1 / 60}
STYLES = [
    lambda edge, unit: f"{edge}_{unit}".strip("_"),
    lambda edge, unit: f"{unit} {edge}".strip().title(),
    lambda edge, unit: f"{edge}{unit.title()}",
    lambda edge, unit: f"{edge.upper()} ({unit})",
    lambda edge, unit: f"{edge} [{unit}]",
]


@settings(max_examples=200)
@given(
    names=st.tuples(st.sampled_from(["path", "Video", "File Name"]), st.sampled_from(["label", "Class", "tag"])),
    edges=st.tuples(st.sampled_from(["start", "begin", "début"]), st.sampled_from(["end", "stop", "duration", "fin"])),
    unit=st.sampled_from([*KNOWN_UNITS, "ticks", "samples"]),
    style=st.sampled_from(STYLES),
    order=st.permutations(range(5)).filter(lambda order: order.index(3) < order.index(4)),
    separator=st.sampled_from(",;\t"),
    title=st.sampled_from(["", "Video labels\n\n"]),
)
def test_any_header_is_understood_or_refused(folder, names, edges, unit, style, order, separator, title):
    scale = KNOWN_UNITS.get(unit, 90_000)
    header = [*names, "notes", *(style(edge, unit) for edge in edges)]
    row = ["a.mp4", "wave", "left hand", 1.2 * scale, (2.4 if edges[1] != "duration" else 1.2) * scale]
    with (folder / "any.csv").open("w", newline="", encoding="utf-8") as file:
        file.write(title)
        csv.writer(file, delimiter=separator).writerows([cells[index] for index in order] for cells in (header, row))
    if unit in KNOWN_UNITS and not {"début", "fin"} & set(edges):
        (video,), labels = find_labelled(folder / "any.csv")
        assert (video.path.name, labels) == ("a.mp4", ["wave"])
        assert (video.start, video.end) == pytest.approx((1.2, 2.4))
    else:
        with pytest.raises(UniteError, match=r"start|no end"):
            find_labelled(folder / "any.csv")
