import os
import unicodedata

import pytest

from unite_sdk.datasets.classes import class_indices, distinct_classes
from unite_sdk.datasets.discovery import find_labelled, find_videos
from unite_sdk.errors import UniteError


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
    "folders",
    [
        "train_videos test_videos",
        "TrainSet ValSet",
        "training-data",
        "ucf_train ucf_test",
        "train test unsorted",
        "split1 split2",
        "entrenamiento prueba",
        "train kept_back",
        "part_a part_b",
        "source target",
    ],
)
def test_splits_under_any_name_are_not_classes(tmp_path, folders):
    touch(tmp_path, *(f"{folder}/{name}/a.mp4" for folder in folders.split() for name in ("jump", "run")))
    with pytest.raises(UniteError, match="holds the splits"):
        find_labelled(tmp_path)


@pytest.mark.parametrize("inside", ["", "camera 1/"])
@pytest.mark.parametrize("classes", ["bus train", "blood_test fold_laundry weight_training", "train_comes train_goes"])
def test_classes_may_sound_like_splits(tmp_path, classes, inside):
    touch(tmp_path, *(f"{name}/{inside}a.mp4" for name in classes.split()))
    assert find_labelled(tmp_path)[1] == classes.split()


def test_folders_that_could_be_the_classes_are_pointed_out(tmp_path, capsys):
    touch(tmp_path, *(f"{site}/{name}/a.mp4" for site in ("hall", "yard") for name in ("jump", "run")))
    find_labelled(tmp_path)
    assert "each holds jump, run" in capsys.readouterr().err


def test_a_scan_says_what_it_passed_over(tmp_path, capsys):
    touch(tmp_path, "jump/a.mp4", "run/a/1.jpg", "run/a/2.jpg", "run/Thumbs.db", ".DS_Store")
    assert find_labelled(tmp_path)[1] == ["jump", "run"]
    assert capsys.readouterr().err == ""
    touch(tmp_path, "sit/a.xyz", "sit/b.XYZ", "jump/a.jpg")
    (tmp_path / "wave").mkdir()
    find_labelled(tmp_path)
    messages = capsys.readouterr().err
    assert "2 .xyz, 1 .jpg." in messages
    assert "not classes: sit, wave." in messages
    find_videos(tmp_path)
    assert "2 .xyz, 1 .jpg." in capsys.readouterr().err


def test_a_class_folder_named_in_a_windows_code_page(tmp_path):
    touch(tmp_path, os.fsdecode(b"caf\xe9/a.mp4"), "run/a.mp4")
    assert find_labelled(tmp_path)[1] == ["café", "run"]
    touch(tmp_path, os.fsdecode(b"\x81\x8d/a.mp4"))
    with pytest.raises(UniteError, match="Rename the folder"):
        find_labelled(tmp_path)
