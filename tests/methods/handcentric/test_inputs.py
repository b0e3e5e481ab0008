import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from unite_sdk import HandCentricAdapter, UniteError
from unite_sdk.datasets.actions import epic_classes, find_actions
from unite_sdk.datasets.boxes import read_picture_boxes, read_video_boxes
from unite_sdk.methods.handcentric.feature_files import FeatureFiles
from unite_sdk.video.identity import Video
from unite_sdk.video.snippets import FLOW, Snippets, read_snippets, snippets_of_array

EPIC = Path(__file__).parents[4] / "shared/data/epic"
HEADER = (
    "narration_id,participant_id,video_id,narration_timestamp,start_timestamp,stop_timestamp,start_frame,stop_frame"
)


def write_frames(folder, levels):
    folder.mkdir(parents=True)
    for number, level in enumerate(levels, start=1):
        Image.new("L", (64, 32), level).save(folder / f"frame_{number:010}.png")


@pytest.mark.parametrize("method", ["dis", "tvl1"])
def test_flow_recovers_a_shift(method):
    texture = np.asarray(Image.effect_noise((40, 16), 80).resize((160, 64), Image.BICUBIC).convert("RGB"))
    frames = np.stack([texture[:, 20 - 2 * time :][:, :64] for time in range(6)])
    flow = snippets_of_array(frames, Snippets(2, 64, method, 8, False))[..., FLOW]
    assert np.median(flow, axis=(0, 1, 2)) == pytest.approx([127.5 + 2 * 127.5 / 8, 127.5] * 5, abs=3)


def test_epics_frames_and_its_half_rate_flow(tmp_path):
    write_frames(tmp_path / "rgb/P99/P99_01", range(0, 240, 4))
    for axis, first in (("u", 0), ("v", 100)):
        write_frames(tmp_path / "flow/P99/P99_01" / axis, range(first, first + 30))
    (tmp_path / "a.csv").write_text(f"{HEADER}\nP99_01_0,P99,P99_01,,00:00:00.18,00:00:00.50,11,30\n")
    actions = find_actions(tmp_path / "a.csv", labelled=False, frames=tmp_path / "rgb")
    snippets = read_snippets(actions.videos[0], Snippets(2, 32, "precomputed", 8, False)).frames[:, 0, 0]
    assert actions.names == ["P99_01_0"]
    assert snippets[:, 0].tolist() == [4 * 15, 4 * 25]
    assert snippets[0, FLOW].tolist() == [level for field in range(7, 12) for level in (field, 100 + field)]
    with pytest.raises(UniteError, match="no column verb_class"):
        find_actions(tmp_path / "a.csv", labelled=True)


def test_given_boxes_become_a_mask_of_their_union(tmp_path):
    write_frames(tmp_path / "clip", [0] * 4)
    (tmp_path / "boxes.csv").write_text(
        "path;frame;xmin;ymin;xmax;ymax\nclip;0;8;4;16;8\nclip;0;20,0;6;24;12\nclip;3;;;;\n"
    )
    boxes = read_video_boxes(tmp_path / "boxes.csv")[tmp_path / "clip"]
    masks = read_snippets(Video(tmp_path / "clip"), Snippets(2, 16, "none", 8, True), boxes).frames[..., -1]
    assert masks[0, 2:6, 4:12].all()
    assert (masks > 0).sum(axis=(1, 2)).tolist() == [32, 0]


def test_video_boxes_from_a_formatted_sheet(tmp_path):
    rows = 'path,frame,xmin,ymin,xmax,ymax\na.mp4,"1,200",1,2,"1,234.5",4\nTotal,1200,1,2,1234.5,4\n'
    (tmp_path / "boxes.csv").write_text(rows, encoding="utf-16")
    assert read_video_boxes(tmp_path / "boxes.csv") == {tmp_path / "a.mp4": {1200: [(1, 2, 1234.5, 4)]}}


def test_csv_and_coco_boxes_agree_and_bad_ones_name_their_line(tmp_path):
    write_frames(tmp_path / "images", [0])
    name = "frame_0000000001.png"
    coco = {"images": [{"id": 7, "file_name": name}], "annotations": [{"image_id": 7, "bbox": [1, 2, 10, 20]}]}
    (tmp_path / "a.json").write_text(json.dumps(coco))
    (tmp_path / "a.csv").write_text(f"\ufefffilename,xmin,ymin,xmax,ymax\r\n{name},1,2,11,22\r\n")
    assert (
        read_picture_boxes(tmp_path / "a.json")
        == read_picture_boxes(tmp_path / "a.csv")
        == {tmp_path / "images" / name: [(1, 2, 11, 22)]}
    )
    (tmp_path / "titled.csv").write_text(f"sep=;\nHands, by day\n\nX_Min;Y_Min;X_Max;Y_Max;Path\n1;2;11;22;{name}\n")
    assert read_picture_boxes(tmp_path / "titled.csv") == read_picture_boxes(tmp_path / "a.csv")
    for corners in ("9,2,1,22", "0.1,0.1,0.5,0.5", "1,2,wide,4"):
        (tmp_path / "a.csv").write_text(f"path,xmin,ymin,xmax,ymax\n{name},{corners}")
        with pytest.raises(UniteError, match="line 2"):
            read_picture_boxes(tmp_path / "a.csv")


def test_the_organisers_pickles_are_joined_by_id_and_run_no_code(tmp_path):
    rows = np.arange(2.0).reshape(2, 1, 1).repeat(25, axis=1)
    content = {"narration_ids": ["b", "a"], "features": {"Audio": rows, "Flow": rows + 10, "RGB": rows + 20}}
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(content))
    assert FeatureFiles([tmp_path / "a.pkl"], ["RGB", "Flow"], 5).of(["a", "b"])[:, 0].tolist() == [[21, 11], [20, 10]]
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(print))
    with pytest.raises(UniteError, match="only arrays"):
        FeatureFiles([tmp_path / "a.pkl"], ["RGB"], 5)


def test_a_clip_never_gets_another_sets_features(tmp_path):
    def files(*id_lists):
        for number, ids in enumerate(id_lists):
            np.savez(tmp_path / f"{number}.npz", ids=list(ids), features=np.full((len(ids), 1, 1), number))
        return FeatureFiles([tmp_path / f"{number}.npz" for number in range(len(id_lists))], ["RGB"], 1)

    features = files("ab", "ac")
    assert features.of(["day/a.mp4", "day/b.mp4"]).flatten().tolist() == [0, 0]
    assert features.of(["night/a.mp4", "night/c.mp4"]).flatten().tolist() == [1, 1]
    with pytest.raises(UniteError, match=r"day/a\.mp4 and dusk/a\.mp4 would share"):
        features.of(["dusk/a.mp4", "day/b.mp4"])
    with pytest.raises(UniteError, match="different features for the id a"):
        files("ab", "ab").of(["day/a.mp4", "day/b.mp4"])
    np.savez(tmp_path / "both.npz", ids=["a", "a"], features=np.arange(2).reshape(2, 1, 1))
    with pytest.raises(UniteError, match="the id a twice"):
        FeatureFiles([tmp_path / "both.npz"], ["RGB"], 1)


@pytest.mark.parametrize(
    "real", [False, pytest.param(True, marks=pytest.mark.skipif(not EPIC.exists(), reason="no EPIC files"))]
)
def test_features_in_and_a_submission_out(tmp_path, real):
    source, test = EPIC / "EPIC_100_uda_source_val.csv", EPIC / "EPIC_100_uda_target_test_timestamps.csv"
    if not real:
        source = test = tmp_path / "a.csv"
        rows = [f"P99_01_{n},P99,P99_01,,00:00:01.00,00:00:02.00,60,120,{n},{299 - n}" for n in range(4)]
        source.write_text("\n".join([f"{HEADER},verb_class,noun_class", *rows]))
    names = [find_actions(path, labelled=False).names for path in (source, test)]
    ids = list(dict.fromkeys(names[0] + names[1]))
    np.savez(tmp_path / "features.npz", ids=ids, features=np.random.default_rng(0).random((len(ids), 5, 4)))
    settings = {"ta3n": {"steps": 2, "members": 1}}
    HandCentricAdapter(
        source,
        test,
        tmp_path / "run",
        features=[tmp_path / "features.npz"],
        submit=test,
        settings=settings,
        device="cpu",
    ).fit()
    submission = json.loads((tmp_path / "run/test.json").read_text())
    results = submission.pop("results_target")
    assert submission == {"version": "0.2", "challenge": "domain_adaptation", "sls_pt": 2, "sls_tl": 3, "sls_td": 3}
    assert list(results) == names[1]
    assert {head: list(scores) for head, scores in results[names[1][0]].items()} == {
        "verb": list(map(str, range(97))),
        "noun": list(map(str, range(300))),
    }
    if real:
        assert (len(names[0]), len(names[1]), epic_classes(source)[0]["verb"][0]) == (5002, 5909, "take")
        assert len(find_actions(EPIC / "EPIC_100_uda_target_val.csv", labelled=True).labels["noun"]) == 7906
