import json
import shutil
import signal
import subprocess
import sys

import av
import numpy as np
import pytest
from fastapi.testclient import TestClient

import footage
from browser import LAPTOP, PHONE, cut_off
from unite_sdk.datasets.labels import find_scored, read_labels, sharing_footage, write_labels
from unite_sdk.methods.unite import adapter
from unite_sdk.serve.answers import Answers
from unite_sdk.serve.labelling import create_app
from unite_sdk.video.areas import Box
from unite_sdk.video.identity import Video

CLASSES = ["left", "=SUM(1)"]


@pytest.fixture
def clips(tmp_path):
    path = tmp_path / 'a "dark", clip.avi'
    footage.encode(path, footage.numbered_frames(20) // 12, "mpeg4")
    return [Video(path), Video(path, 0.2, 0.6), Video(path, 0.2, None, Box(0, 0.25, 0.5, 1))]


@pytest.fixture
def client(clips, tmp_path):
    answers = Answers(tmp_path / "labels.csv")
    answers.begin("request", clips)
    return TestClient(create_app(answers, CLASSES, None), "http://localhost")


def test_whole_videos_cuts_and_regions_are_read_back_at_once(client, clips, tmp_path):
    for number, label in enumerate(["Left", "=SUM(1)", " a  new one"]):
        state = client.put(f"/answers/{number}", json={"label": label}).json()
        assert len(read_labels(tmp_path / "labels.csv")) == number + 1
    assert read_labels(tmp_path / "labels.csv") == dict(zip(clips, state["classes"], strict=True))
    assert state["classes"] == [*CLASSES, "a new one"]
    assert '"\'=SUM(1)"' in (tmp_path / "labels.csv").read_text()


def test_a_round_resumes_and_an_edited_list_loses_nothing(client, clips, tmp_path):
    client.put("/answers/0", json={})
    edited = 'path;start;end;label;note\n"a ""dark"", clip.avi";0,2;0,6;left;mine\n'
    (tmp_path / "labels.csv").write_text(edited)
    resumed = Answers(tmp_path / "labels.csv")
    assert (resumed.clips, resumed.skipped, resumed.labels()) == (clips, {clips[0]}, {clips[1]: "left"})
    assert resumed.is_unfinished("request")
    resumed.label(clips[2], "left")
    assert not resumed.is_unfinished("request")
    assert [path.read_text() for path in tmp_path.glob("labels.edited-*.csv")] == [edited]


@pytest.mark.parametrize(("form", "codec"), [("mp4", "h264"), ("webm", "vp8")])
def test_a_preview_is_whole_and_bright(client, tmp_path, form, codec):
    (tmp_path / "preview").write_bytes(client.get(f"/clips/0.{form}").content)
    with av.open(str(tmp_path / "preview")) as container:
        assert container.streams.video[0].codec_context.name == codec
        frames = np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])
    assert frames.shape[1:3] == (360, 600)
    assert footage.numbers_in(frames) == list(range(20))  # no bar was above 21 of 255


def test_the_server_has_serves_protections(client, clips, tmp_path):
    for headers in ({"Origin": "https://example.com"}, {"Host": "example.com"}):
        assert client.put("/answers/0", json={"label": "left"}, headers=headers).status_code == 403
    assert client.put("/answers/0", json={"label": "x" * 20_000}).status_code == 413
    assert client.put("/answers/0", json={"label": "=1+1"}).status_code == 400
    assert client.get("/clips/-1.mp4").status_code == 404
    assert not (tmp_path / "labels.csv").exists()
    locked = TestClient(create_app(Answers(tmp_path / "labels.csv"), CLASSES, "key"), "http://localhost")
    assert [locked.get("/state", headers={"X-API-Key": key}).status_code for key in ("", "key")] == [401, 200]


def test_footage_is_shared_only_where_times_and_boxes_meet(clips):
    path = clips[0].path
    others = [Video(path, 0, 0.2), Video(path, 0.3, 0.4, Box(0.5, 0, 1, 1)), Video(path, 0.5, 0.7)]
    assert sharing_footage(others, clips[2:]) == others[2:]


def test_none_of_these_is_scored_as_what_the_model_has_for_it(clips, tmp_path):
    write_labels(tmp_path / "a.csv", {clips[0]: "left", clips[1]: "None of these"})
    models = [(["left"], None), (["left", "idle"], "idle"), (["left", "none_of_these"], None)]
    assert [find_scored(tmp_path / "a.csv", *model)[1][1:] for model in models] == [[], ["idle"], ["None of these"]]


def test_someone_elses_box_column_is_left_alone(clips, tmp_path):
    write_labels(tmp_path / "a.csv", {clips[2]: "left"})
    (tmp_path / "a.csv").write_text((tmp_path / "a.csv").read_text().replace("0 0.25 0.5 1", "10 20 300 400"))
    assert list(read_labels(tmp_path / "a.csv")) == [Video(clips[2].path, 0.2)]


@pytest.fixture
def open_page(page, host, clips, tmp_path):
    def start(classes, key=None):
        answers = Answers(tmp_path / "labels.csv")
        answers.begin("request", clips)
        url, stop = host(create_app(answers, classes, key))
        page.goto(url)
        return stop

    return start


def test_every_class_can_be_read_on_a_phone_and_the_answers_fit_a_laptop(page, open_page):
    open_page([f"action {number}" for number in range(50)] + ["<b>one_very_long_name" * 4])
    page.wait_for_function("() => player.currentTime > 0")
    page.click("summary")
    for screen in (PHONE, LAPTOP):
        page.set_viewport_size(screen)
        assert cut_off(page) == []
    for part in ("#player", "#choices", "#otherwise", "#typed", "#undo"):
        box = page.locator(part).bounding_box()
        assert box["y"] + box["height"] + page.evaluate("scrollY") <= LAPTOP["height"], part


def test_the_page_explains_a_wrong_key_a_lost_clip_and_a_stopped_server(page, open_page, clips):
    clips[0].path.unlink()
    stop = open_page(CLASSES, "sesame")
    for key, problem in [("", "needs its API key"), ("sesam", "key is wrong"), ("sesame", "cannot be shown")]:
        page.fill("#key", key)
        page.press("#key", "Enter")
        page.wait_for_selector(f"#problem:has-text('{problem}')")
    assert not page.is_visible("#player")
    page.keyboard.press("s")
    page.wait_for_selector("#title:has-text('Clip 2 ')")
    stop()
    page.keyboard.press("s")
    page.wait_for_selector("#problem:has-text('does not answer')")


def test_a_person_labels_on_the_page_and_trains_on_it(finished_run, page, unite, tmp_path, monkeypatch):
    run = shutil.copytree(finished_run, tmp_path / "run")
    command = [sys.executable, "-m", "unite_sdk", "label", run, "-n", "5"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            page.goto(next(word for line in process.stderr for word in line.split() if word.startswith("http")))

            def press(key, then):
                page.keyboard.press(key)
                page.wait_for_selector(f"#title:has-text('{then}')")

            def right_key():
                return "2" if page.text_content("#name").endswith("right.mp4") else "1"

            page.wait_for_function("() => document.querySelector('video').currentTime > 0")
            press("n", then="Clip 2 ")
            assert list(read_labels(run / "labels.csv").values()) == ["none of these"]
            press("u", then="Clip 1 ")
            assert not (run / "labels.csv").exists()
            press("s", then="Clip 2 ")
            page.reload()
            page.wait_for_selector("#title:has-text('Clip 2 ')")
            for then in ("Clip 3 ", "Clip 4 ", "Clip 5 ", "All done"):
                press(right_key(), then)
            process.send_signal(signal.SIGINT)
            said = process.communicate()[0]
        finally:
            process.kill()
    labels = read_labels(run / "labels.csv")
    assert (process.returncode, len(labels)) == (0, 4)
    assert all(clip.path.stem[1:] == label for clip, label in labels.items())

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(adapter, "export_model", lambda *_, **__: None)
    status, _, messages = unite(*said.splitlines()[-1].split()[1:])
    assert status == 0, messages
    assert json.loads((tmp_path / "NEW_RUN/report.json").read_text())["videos"]["labelled"] == 4
