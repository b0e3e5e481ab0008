import json
import re

import pytest

from unite_sdk.datasets.actions import find_actions
from unite_sdk.datasets.discovery import find_labelled, find_videos
from unite_sdk.errors import UniteError
from unite_sdk.methods.unite.listing import Listing

KINETICS = "label,youtube_id,time_start,time_end,split,is_cc\nleft,-ab,10,20,val,0\nright,c_d,5,15,val,0\n"
LABEL_STUDIO = (
    '"annotation_id","annotator","choice","created_at","id","lead_time","video"\n'
    '1,1,"left","2024-01-01T00:00:00Z",1,2.5,"/data/upload/1/0a1b2c31-a.mp4"\n'
    '2,1,"right","2024-01-01T00:00:00Z",2,2.5,"/data/upload/1/0a1b2c32-b.mp4"\n'
)
SOMETHING = json.dumps(
    [
        {"id": "1", "label": "a cup", "template": "[left]", "placeholders": ["a cup"]},
        {"id": "2", "label": "a pen", "template": "right", "placeholders": []},
    ]
)
ACTIVITYNET = json.dumps(
    {
        "taxonomy": [],
        "database": {
            "a": {"annotations": [{"segment": [0.5, 2], "label": "left"}, {"segment": [3, 3], "label": "left"}]},
            "b": {"annotations": [{"segment": [1, 4], "label": "right"}]},
        },
    }
)


@pytest.fixture
def write(tmp_path):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path / next(iter(files))

    return write


@pytest.mark.parametrize(
    ("name", "text", "videos"),
    [
        ("ucfTrainTestlist/trainlist01.txt", "left/a.avi 1\nright/b.avi 2", "UCF-101/left/a.avi UCF-101/right/b.avi"),
        ("ucfTrainTestlist/testlist01.txt", "left/a.avi\r\nright/b.avi", "UCF-101/left/a.avi UCF-101/right/b.avi"),
        ("val.csv", KINETICS, "val/-ab_000010_000020.mp4 val/c_d_000005_000015.mp4"),
        ("annotations/val.csv", KINETICS, "val/left/-ab_000010_000020.mp4 val/right/c_d_000005_000015.mkv"),
        ("train.csv", "clip1 left\nclip2 right\n", "clip1.mp4 clip2.AVI"),
        ("train.csv", "1;left\n2;right\n", "videos/1.webm videos/2.webm"),
        ("train.csv", "video_name,tag\na.avi,left\nb.avi,right\n", "train/a.avi train/b.avi"),
        ("export.csv", LABEL_STUDIO, "media/upload/1/0a1b2c31-a.mp4 media/upload/1/0a1b2c32-b.mp4"),
        ("export.csv", LABEL_STUDIO, "a.mp4 b.mp4"),
        ("labels/validation.json", SOMETHING, "20bn/1.webm 20bn/2.webm"),
        ("a.json", '[{"video": "a.mp4", "label": "left"}, {"video": "b.mp4", "label": "right"}]', "a.mp4 b.mp4"),
        ("mine/a.txt", "videos/a.mp4 left\nvideos/b.mp4 right", "videos/a.mp4 videos/b.mp4"),
        ("a.txt", "0.mp4 left\n0.mp4 right", "all/left/0.mp4 all/right/0.mp4"),
        ("a.txt", "D:\\work\\v\\a.mp4 left\nD:\\work\\v\\b.mp4 right", "v/a.mp4 v/b.mp4"),
    ],
)
def test_a_list_finds_its_videos_and_classes(write, tmp_path, name, text, videos):
    path = write({name: text, "ucfTrainTestlist/classInd.txt": "1 left\n2 right"} | dict.fromkeys(videos.split(), ""))
    found, labels = find_labelled(path)
    assert [(video.path, video.start, video.end) for video in found] == [
        (tmp_path / video, None, None) for video in videos.split()
    ]
    assert labels == ["left", "right"]


@pytest.mark.parametrize(
    ("name", "text", "videos", "spans"),
    [
        ("a.json", ACTIVITYNET, ["v_a.mp4", "v_b.mkv"], [(0.5, 2), (1, 4)]),
        ("a.json", ACTIVITYNET, ["videos/a.mp4", "videos/b.mp4"], [(0.5, 2), (1, 4)]),
        ("val.csv", KINETICS, ["-ab.mp4", "c_d.mp4"], [(10, 20), (5, 15)]),
    ],
)
def test_untrimmed_videos_are_cut(write, tmp_path, name, text, videos, spans):
    found, labels = find_labelled(write({name: text} | dict.fromkeys(videos, "")))
    assert [video.path for video in found] == [tmp_path / video for video in videos]
    assert ([(video.start, video.end) for video in found], labels) == (spans, ["left", "right"])


def test_a_json_list_can_be_the_target(write):
    path = write({"a.json": ACTIVITYNET, "v_a.mp4": "", "v_b.mp4": ""})
    assert [(video.path.name, video.end) for video in find_videos(path)] == [("v_a.mp4", None), ("v_b.mp4", None)]


def test_hmdbs_flags_choose_the_split_and_are_not_classes(write, tmp_path):
    for name in ("left", "right"):
        write({f"splits/{name}_test_split1.txt": "a.avi 1 \nb.avi 2 \nc.avi 0 \n"})
        write({f"splits/{name}_test_split2.txt": "a.avi 2 \nb.avi 0 \nc.avi 1 \n"})
        write({f"hmdb51/{name}/{video}.avi": "" for video in "abc"})
    listing = Listing.find(tmp_path / "splits", tmp_path / "hmdb51")
    assert listing.classes == ["left", "right"]
    assert [video.path for video in listing.source] == [tmp_path / f"hmdb51/{name}/a.avi" for name in listing.classes]
    (video,), labels = find_labelled(tmp_path / "splits/right_test_split2.txt")
    assert (video.path, labels) == (tmp_path / "hmdb51/right/a.avi", ["right"])
    assert [video.path.name for video in find_labelled(tmp_path / "splits")[0]] == ["b.avi", "b.avi"]
    with pytest.raises(UniteError, match="mix of training and test"):
        find_actions(tmp_path / "splits", labelled=True)


def test_an_ordinary_list_may_be_named_like_hmdbs(write):
    path = write({"mine_test_split1.txt": "v/a.avi 0\nv/b.avi 1\n", "v/a.avi": "", "v/b.avi": ""})
    assert find_labelled(path)[1] == ["0", "1"]


def test_namesakes_are_told_apart_or_refused(write, tmp_path):
    write({"train/a.mp4": "", "test/a.mp4": ""})
    assert find_videos(write({"test_list.txt": "a.mp4"}))[0].path == tmp_path / "test/a.mp4"
    with pytest.raises(UniteError, match=r"could be .*test/a.mp4 or .*train/a.mp4"):
        find_videos(write({"all.txt": "a.mp4"}))


@pytest.mark.parametrize("text", ["a.mp4 left", "/unmounted/day/a.mp4 left"])
def test_another_sets_videos_are_not_taken(write, text):
    with pytest.raises(UniteError, match="None of the videos"):
        find_labelled(write({"day/list.txt": text, "night/a.mp4": ""}))


@pytest.mark.parametrize(
    ("name", "text", "format"),
    [
        ("a.xml", '<?xml version="1.0"?>\n<annotations>\n<track id="0" label="left"/></annotations>', "CVAT"),
        ("a.xml", "<annotation><filename>a.jpg</filename></annotation>", "Pascal VOC"),
        ("a.eaf", "<ANNOTATION_DOCUMENT/>", "ELAN"),
        ("a.xlsx", "PK\0", "Excel"),
        ("a.csv", "-5KQ66BBWC4,0902,0.077,0.151,0.283,0.811,80,1\n", "AVA"),
        ("a.csv", "id,subject,scene,quality,actions,length\nA,B,Hall,6,c092 11.9 21.2,24.8\n", "Charades"),
        ("a.txt", "video_validation_0000051  67.5 75.9\n", "THUMOS"),
        ("a.txt", "0 0.5 0.5 0.2 0.1\n", "YOLO"),
        ("a.json", '{"images": [], "annotations": []}', "COCO"),
        ("a.json", '[{"annotations": [{"result": []}], "data": {}}]', "Label Studio"),
        ("a.csv", 'video,videoLabels\na.mp4,"[{""ranges"":[]}]"\n', "Label Studio"),
        ("a.json", '{"a": 1}', "JSON, but not"),
    ],
)
def test_another_format_is_named(write, name, text, format):
    path = write({name: text})
    for find in (find_labelled, find_videos):
        with pytest.raises(UniteError, match=f"{re.escape(name)} is .*{format}"):
            find(path)
