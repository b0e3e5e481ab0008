import json
import shutil

import pytest

from footage import encode, numbered_frames
from unite_sdk.data.cache import FrameCache
from unite_sdk.errors import UniteError
from unite_sdk.methods.unite.dataset import Dataset
from unite_sdk.methods.unite.listing import Listing


@pytest.fixture
def copy(domains, tmp_path):
    return shutil.copytree(domains, tmp_path / "copy")


def read(root, source="source"):
    return Dataset(Listing.find(root / source, root / "target"), FrameCache(8, 32, 1))


def test_a_few_bad_files_are_skipped_and_labels_stay_aligned(copy):
    (copy / "source/left/0.mp4").write_bytes(b"")
    data = read(copy)
    assert [error.reason for error in data.unreadable.values()] == ["the file is empty"]
    assert [data.classes[label] for label in data.labels] == [cached.video.path.parent.name for cached in data.source]
    assert data.problems() == []


def test_many_bad_files_or_an_emptied_class_stop_the_run(copy):
    for path in list((copy / "target").iterdir())[:3]:
        path.write_bytes(b"")
    (copy / "source/up").mkdir()
    (copy / "source/up/0.mp4").touch()
    many, emptied = read(copy).problems()
    assert "3 of the 12 target videos" in many
    assert "class up" in emptied


def test_one_class_is_refused(copy):
    shutil.rmtree(copy / "source/left")
    with pytest.raises(UniteError, match="one class, 'right'"):
        read(copy)


def test_the_fingerprint_follows_content_and_labels_not_location(domains, copy):
    original = read(domains).fingerprint()
    assert read(copy).fingerprint() == original
    (copy / "source/left/5.mp4").rename(copy / "source/right/-1.mp4")
    assert read(copy).fingerprint() != original


def test_clips_of_one_recording_are_held_out_together(copy):
    rows = ["path,label,start,end"]
    for recording in range(20):
        encode(copy / f"{recording}.mp4", numbered_frames(10 + recording, 32, 32))
        rows += [f"{recording}.mp4,a,0,0.2", f"{recording}.mp4,b,0.2,0.4"]
    (copy / "list.csv").write_text("\n".join(rows))
    held = read(copy, "list.csv").held_out(seed=0).reshape(20, 2)
    assert held.sum() == 4
    assert (held[:, 0] == held[:, 1]).all()


def test_several_sources_are_merged_by_class_name(copy):
    shutil.copytree(copy / "test/left", copy / "more/Left")
    shutil.copytree(copy / "test/right", copy / "more/up")
    listing = Listing.find([copy / "source", str(copy / "more"), copy / "more/../source"], copy / "target")
    assert listing.classes == ["left", "right", "up"]
    assert listing.labels == [0] * 6 + [1] * 6 + [0] * 6 + [2] * 6
    assert listing.source[12].path == copy / "more/Left/0.mp4"


def test_sources_that_disagree_are_refused(copy):
    sources = [copy / "source", copy / "more.txt"]
    (copy / "more.txt").write_text("source/left/0.mp4 right")
    with pytest.raises(UniteError, match=r"labelled 'right' in .*more.txt, but also 'left'"):
        Listing.find(sources, copy / "target")
    (copy / "more.txt").write_text("test/right/0.mp4 7")
    with pytest.raises(UniteError, match="Add `--classes FILE`"):
        Listing.find(sources, copy / "target")
    (copy / "names.txt").write_text("3 left\n7 right")
    assert Listing.find(sources, copy / "target", copy / "names.txt").labels == [0] * 6 + [1] * 7


def test_a_repeated_source_option_merges(domains, unite, tiny_clip):
    sources = ["--source", domains / "source", "--source", domains / "test"]
    _, output, _ = unite("inspect", *sources, "--target", domains / "target", "--set", f"teacher={tiny_clip}", "--json")
    assert json.loads(output)["classes"] == {"left": 12, "right": 12}
