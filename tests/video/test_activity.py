"""A printed clock is not movement, and a small actor is."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from footage import encode
from unite_sdk import Predictor
from unite_sdk.video.activity import IDLE_BELOW, clip_activity

MODEL = Path(__file__).parents[1] / "fixtures/format-2"


def scene(count, clock_at=None, actor_top=None, colour="white"):
    frames, font = [], ImageFont.load_default(28)
    for number in range(count):
        picture = Image.new("RGB", (640, 360), (30, 30, 30))
        draw = ImageDraw.Draw(picture)
        if clock_at:
            draw.text(clock_at, f"2024-01-01 12:00:{number * 0.137:06.3f}", colour, font)
        if actor_top is not None:
            draw.rectangle((480 + 8 * number, actor_top, 492 + 8 * number, actor_top + 30), "white")
        frames.append(np.asarray(picture))
    return np.array(frames)


@pytest.mark.parametrize(("place", "colour"), [((8, 6), "white"), ((300, 322), "yellow"), ((150, 170), "lime")])
def test_a_clock_with_milliseconds_is_not_movement(place, colour):
    assert clip_activity(scene(20, place, colour=colour)) < IDLE_BELOW


@pytest.mark.parametrize("clock_at", [None, (8, 6)])
@pytest.mark.parametrize("top", [8, 170, 325])
def test_an_actor_as_small_as_the_digits_is(top, clock_at):
    assert clip_activity(scene(5, clock_at, top)) > IDLE_BELOW


def test_a_still_scene_with_a_clock_gets_no_label(tmp_path):
    path = encode(tmp_path / "a.mp4", scene(110, (8, 6)), stamps=range(0, 330, 3), preset="ultrafast")
    predictor = Predictor(MODEL)
    assert predictor.predict(path).label is None
    assert [segment.label for segment in predictor.watch(path)] == [None]
