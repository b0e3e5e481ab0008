"""The page of `unite serve`, in a browser."""

import base64
import re
import shutil
from pathlib import Path

import av
import httpx
import numpy as np
import pytest

import footage
import scenes
from browser import LAPTOP, PHONE, cut_off
from server import serving
from unite_sdk import Predictor
from unite_sdk.serve.app import create_app
from unite_sdk.serve.limits import Limits
from unite_sdk.serve.service import Service
from unite_sdk.video.encode import write_video

FIXTURE = Path(__file__).parents[1] / "fixtures/format-2"
LONG_NAMES = ["<b>putting_something_that_cannot_roll_onto_a_slanted_surface", "pouring water from a jug into a glass"]
IS_PLAYING = "() => !stage.hidden && player.currentTime > 0"


@pytest.fixture(scope="module")
def url(finished_run):
    with serving(finished_run, "--max-upload-mb", 1) as (address, _):
        yield address


@pytest.fixture(scope="module")
def clips(domains):
    return {name: domains / "test" / name / f"{number}.mp4" for number, name in enumerate(["left", "right"])}


@pytest.fixture
def open_with(page, host):
    """Opens the page of a server that the test can reach into. Gives its service, and a function that stops it."""

    def start(predictor, key=None):
        service = Service(predictor, Limits())
        service.is_ready = True
        address, stop = host(create_app(service, key))
        page.goto(address)
        return service, stop

    return start


def following_squares(**changes):
    predictor = Predictor(FIXTURE)
    predictor.classifier.manifest = scenes.classifier().manifest.model_copy(update=changes)
    predictor.classifier.run.backend = scenes.Direction()
    return predictor


def headline(page):
    page.wait_for_function("() => !['', 'Working…'].includes(headline.textContent)")
    return page.inner_text("#headline")


def choose(page, file):
    page.set_input_files("#file", file)
    return headline(page)


def drop(page, path):
    script = """([name, content]) => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([Uint8Array.from(atob(content), char => char.charCodeAt(0))], name));
      document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }"""
    page.evaluate(script, [path.name, base64.b64encode(path.read_bytes()).decode()])
    return headline(page)


def check_layout(page, *above_the_fold):
    for screen, parts in [(LAPTOP, above_the_fold), (PHONE, [])]:
        page.set_viewport_size(screen)
        assert cut_off(page) == []
        for selector in ("#headline", *parts):
            box = page.locator(selector).bounding_box()
            assert box["y"] + box["height"] + page.evaluate("scrollY") <= screen["height"], selector


def test_a_clip_gets_one_answer_and_the_page_loads_nothing_from_outside(page, url, clips):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(url)
    assert choose(page, clips["right"]) == "right"
    expected = httpx.post(f"{url}/predict", files={"file": clips["right"].read_bytes()}).json()
    assert page.inner_text("#detail") == f"Confidence {expected['confidence']:.0%}."
    assert (page.locator("#bars progress").count(), page.inner_text("#timeline")) == (2, "")
    page.wait_for_function(IS_PLAYING)
    check_layout(page, "#bars", "#player")
    assert all(request.removeprefix("blob:").startswith(url) for request in requests)


def test_a_clips_events_take_the_place_of_its_answer(page, url, tmp_path):
    footage.write_recording(tmp_path / "a.mp4", ["left", "right"])
    page.goto(url)
    answer = choose(page, tmp_path / "a.mp4")
    page.click("#switch")
    assert (headline(page), page.inner_text("#bars")) == ("2 events", "")
    page.click("#switch")
    assert (headline(page), page.is_visible("#list"), page.inner_text("#timeline")) == (answer, False, "")


def test_a_recording_gets_its_events_with_their_times(page, url, recording):
    page.goto(url)
    assert (choose(page, recording[0]), page.inner_text("#bars")) == ("4 events", "")
    rows = [row.split("\t") for row in page.locator("#events tr").all_inner_texts()]
    times = [[float(seconds) for seconds in re.findall(r"0:([\d.]+)", row[0])] for row in rows]
    assert [row[1] for row in rows] == [label for *_, label in recording[1]]
    np.testing.assert_allclose(times, [event[:2] for event in recording[1]], atol=0.3)
    assert page.locator("#timeline > span").all_inner_texts() == ["left", "right"]

    page.wait_for_function(IS_PLAYING)
    page.evaluate("player.pause()")
    page.click("#events tr:nth-child(3) button")
    page.wait_for_selector("#events tr.now:nth-child(3)")
    assert page.evaluate("player.currentTime") == pytest.approx(times[2][0], abs=0.06)
    check_layout(page, "#list")


def test_a_still_recording_shows_no_class(page, url, tmp_path):
    write_video(tmp_path / "still.mp4", np.full((400, 48, 64, 3), 30, np.uint8))
    page.goto(url)
    assert choose(page, tmp_path / "still.mp4") == "No events"
    assert not re.search("left|right|%", page.inner_text("main"))


def test_none_of_these_and_the_background_are_not_shown_as_actions(page, open_with, finished_run, clips):
    service, _ = open_with(Predictor(finished_run))
    manifest = service.predictor.manifest
    manifest.thresholds = {"left": 1.1}
    assert choose(page, clips["left"]) == "None of the model's actions"
    assert ("“left”" in page.inner_text("#detail"), "%" in page.inner_text("main")) == (True, False)
    manifest.background = "right"
    assert choose(page, clips["right"]) == "Nothing is happening"
    assert "“right”, its background class" in page.inner_text("#detail")


def test_actions_at_once_get_their_boxes_and_long_names_stay_whole(page, open_with, tmp_path):
    frames = scenes.scene(13)
    paths = [scenes.walk(frames, 480, 60, "left", 4, 4), scenes.walk(frames, 60, 260, "right", 5, 4)]
    open_with(following_squares(classes=LONG_NAMES))
    assert choose(page, scenes.save(tmp_path / f"{'x' * 90}.mp4", frames)) == "2 events"
    places = page.locator("#events .note").all_inner_texts()
    assert places == ["at the top right of the picture", "at the bottom left of the picture"]
    assert page.locator("#timeline > span").all_inner_texts() == LONG_NAMES

    page.wait_for_function(IS_PLAYING)
    page.evaluate("player.pause(); player.currentTime = 6.5")
    page.wait_for_function("() => !player.seeking && document.querySelectorAll('.box').length === 2")
    check_layout(page, "#list")
    picture = page.locator("#player").bounding_box()
    origin, size = np.array([picture["x"], picture["y"]]), np.array([picture["width"], picture["height"]])
    for outline, path in zip(page.locator(".box").all(), paths, strict=True):
        box = outline.bounding_box()
        corner = np.array([box["x"], box["y"]]) - origin
        assert scenes.holds([*corner / size, *(corner + np.array([box["width"], box["height"]])) / size], path)

    frames = scenes.scene(2)
    scenes.walk(frames, 480, 60, "left")
    assert choose(page, scenes.save(tmp_path / "clip.mp4", frames)) == LONG_NAMES[0]
    page.wait_for_selector(".box")
    check_layout(page, "#bars")


def test_a_model_with_no_timeline_gives_a_recording_one_answer(page, open_with, recording):
    predictor = Predictor(FIXTURE)
    predictor.manifest.input = predictor.manifest.input.model_copy(update={"can_stream": False})
    open_with(predictor)
    assert choose(page, recording[0]) == predictor.predict(recording[0]).label
    assert (page.is_visible("#switch"), page.inner_text("#problem")) == (False, "")


def test_the_answer_stands_under_its_own_files_name(page, url, clips):
    page.goto(url)
    held = []
    page.route("**/describe", lambda route: held.append(route), times=1)
    page.set_input_files("#file", clips["left"])
    while not held:
        page.wait_for_timeout(10)
    assert drop(page, clips["right"]) == "right"
    held[0].continue_()
    page.wait_for_function(IS_PLAYING)
    assert [page.inner_text(part) for part in ("#name", "#headline", "#problem")] == ["1.mp4", "right", ""]
    assert page.input_value("#file") == ""


def test_the_same_file_can_be_chosen_again(page, url, clips, tmp_path):
    page.goto(url)
    for name, clip in clips.items():
        assert choose(page, shutil.copy(clip, tmp_path / "same.mp4")) == name


def test_a_missing_key_and_a_wrong_one_are_told_apart(page, open_with, clips):
    open_with(following_squares(), key="sésame ✓")
    page.wait_for_selector("#problem:has-text('This server needs its API key.')")
    assert choose(page, clips["left"]) == "No answer"
    page.fill("#key", "wrong")
    page.press("#key", "Enter")
    page.wait_for_selector("#problem:has-text('That API key is wrong')")
    check_layout(page, "#locked")
    page.fill("#key", "sésame ✓ ")
    page.click("#locked button")
    page.wait_for_selector("#bars progress")
    assert (page.is_visible("#locked"), page.inner_text("#problem")) == (False, "")


def test_a_bad_file_gets_a_sentence_and_no_player(page, url, clips, tmp_path):
    page.goto(url)
    for content, sentence in [
        (b"text", r"This video cannot be used: .*not a video.*\."),
        (bytes(1_000_001), r"This file is over the server's limit of 1 MB\."),
    ]:
        assert choose(page, {"name": "<b>.mp4", "mimeType": "video/mp4", "buffer": content}) == "No answer"
        assert re.fullmatch(sentence, page.inner_text("#problem"))
        assert (page.inner_text("#name"), page.is_visible("#player")) == ("<b>.mp4", False)
    (tmp_path / "gone.mp4").write_text("text")
    choose(page, tmp_path / "gone.mp4")
    (tmp_path / "gone.mp4").unlink()
    page.click("#again")
    page.wait_for_selector("#problem:has-text('cannot be opened')")


def test_a_failing_server_gets_a_sentence_and_another_try(page, open_with, clips, recording):
    service, stop = open_with(Predictor(FIXTURE))

    def problem_after(button):
        page.click(button)
        assert headline(page) == "No answer"
        return page.inner_text("#problem")

    answer = choose(page, clips["left"])
    service.is_ready = False
    assert problem_after("#switch") == "The model is warming up. Try again in a moment."
    service.is_ready = True
    page.click("#again")
    assert (headline(page), page.inner_text("#problem")) == (answer, "")

    service.predictor.classifier.scores = lambda *_: 1 / 0
    assert choose(page, recording[0]) == "No answer"
    assert page.inner_text("#problem").startswith("The server failed, with status 500.")
    stop()
    assert problem_after("#again").startswith("The server does not answer.")


def add_sound(video):
    sound = video.container.add_stream("libopus", 48_000)
    silence = av.AudioFrame.from_ndarray(np.zeros((1, 24_000), np.int16), layout="mono")
    silence.sample_rate = 48_000
    video.container.mux(sound.encode(silence) + sound.encode())


@pytest.mark.parametrize(("name", "setup"), [("a.avi", None), ("only its sound plays.mkv", add_sound)])
def test_a_file_that_the_browser_cannot_play_is_converted(page, url, tmp_path, name, setup):
    frames = footage.sliding_square(True, np.random.default_rng(0), dark=True)
    path = footage.encode(tmp_path / name, frames, "mpeg4", setup=setup)
    page.goto(url)
    choose(page, path)
    page.wait_for_selector("#playback:has-text('brightened copy')")
    page.wait_for_function(IS_PLAYING)

    page.route("**/preview.*", lambda route: route.abort())
    choose(page, path)
    page.wait_for_selector("#playback:has-text('there is no picture')")
    assert (page.is_visible("#player"), page.inner_text("#problem")) == (False, "")


def test_a_partly_read_video_says_so(page, open_with, tmp_path):
    path = footage.encode(tmp_path / "a.mp4", footage.numbered_frames(96), bf="0")
    open_with(Predictor(FIXTURE))
    choose(page, footage.wipe(path, range(60, 72)))
    assert "Only part of the video could be read: " in page.inner_text("#detail")
    page.click("#switch")
    headline(page)
    assert "Only part of the video could be read: " in page.inner_text("#detail")
