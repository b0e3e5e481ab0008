import unicodedata

import pytest

from unite_sdk.errors import UniteError
from unite_sdk.video.classes import class_indices, distinct_classes, read_class_names
from unite_sdk.video.discovery import find_labelled, find_videos


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def labelled(root):
    return [(str(video.path.relative_to(root)), label) for video, label in zip(*find_labelled(root), strict=True)]


def test_class_folders_as_people_keep_them(tmp_path):
    touch(tmp_path, "jump/a.MP4", "jump/day 2/café v1.2.mov", "run/a.MP4", "run/frames/1.jpg", "run/frames/2.jpg")
    touch(tmp_path, ".DS_Store", "jump/._a.mp4", "jump/Thumbs.db", "notes.txt", "__MACOSX/jump/a.mp4", "docs/a.pdf")
    assert labelled(tmp_path) == [
        ("jump/a.MP4", "jump"),
        ("jump/day 2/café v1.2.mov", "jump"),
        ("run/a.MP4", "run"),
        ("run/frames", "run"),
    ]


def test_links_are_followed_but_loops_and_other_classes_are_not(tmp_path):
    touch(tmp_path, "set/jump/a.mp4", "set/run/b.mp4", "elsewhere/c.mp4", "unrelated.mp4")
    for name, target in {"loop": "set/jump", "up": ".", "other": "set/run", "more": "elsewhere"}.items():
        (tmp_path / "set/jump" / name).symlink_to(tmp_path / target)
    (tmp_path / "set/top").symlink_to(tmp_path)
    assert labelled(tmp_path / "set") == [("jump/a.mp4", "jump"), ("jump/more/c.mp4", "jump"), ("run/b.mp4", "run")]
    assert len(find_videos(tmp_path / "set")) == 3


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train/jump/a.mp4", "val/jump/b.mp4"], "splits train, val, not classes"),
        (["jump/a.mp4", "b.mp4"], "b.mp4 is in no class folder"),
        (["notes.txt"], "No videos"),
    ],
)
def test_other_layouts_are_explained(tmp_path, names, message):
    touch(tmp_path, *names)
    with pytest.raises(UniteError, match=message):
        find_labelled(tmp_path)


def test_spellings_of_a_class_match():
    classes = distinct_classes(["kick_ball", "Café", "c10", "c2", "KickBall", "1-1", "11"])
    assert classes == ["1-1", "11", "c2", "c10", "Café", "kick_ball"]
    assert class_indices(["Kick Ball", unicodedata.normalize("NFD", "café"), "7"], classes, {"7": "c2"}) == [5, 4, 2]
    with pytest.raises(UniteError, match="'swim' is not a class"):
        class_indices(["swim"], classes, {})


@pytest.mark.parametrize(
    "text", ["wave\nride bike\n", "0 wave\r\n1 ride bike\r\n\r\n", 'id,name\n1,"ride bike"\n0,wave']
)
def test_class_names_from_a_file(tmp_path, text):
    (tmp_path / "names.txt").write_text(text)
    assert read_class_names(tmp_path / "names.txt", ["0", "1"]) == {"0": "wave", "1": "ride bike"}
    with pytest.raises(UniteError, match="no name for the label '2'"):
        read_class_names(tmp_path / "names.txt", ["1", "2"])
