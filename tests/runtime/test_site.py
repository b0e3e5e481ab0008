import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import footage
import live
from streaming import Camera
from unite_sdk import Predictor
from unite_sdk.runtime.watching.rules import Rule, RuleFilter
from unite_sdk.runtime.watching.segment import Segment
from unite_sdk.runtime.watching.site import Site
from unite_sdk.video.areas import Coverage, Polygon

EXAMPLES = Path(__file__).parents[2] / "examples/service"
scene = live.scene


@pytest.fixture(scope="module")
def predictor():
    return Predictor(live.MODEL)


@pytest.fixture
def site(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "site.yaml").write_text(text, encoding)
        return tmp_path / "site.yaml"

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_cameras_have_names_secrets_masks_and_zones(site, tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("SECRET", "a%41&@/#")
    monkeypatch.setenv("WHOLE", "rtsp://192.0.2.2/a?b=c")
    text = """
    cameras:
      Tür:
        url: rtsp://me:${SECRET}@192.0.2.1/a?key=${SECRET}
        masks: [[0, 0, 0.5, .1]]
        zones:
          - [[0, 0], [1, 0], [1, 1]]
      010: ${WHOLE}
      no: old/a.mp4
      desk: 0
    """
    door, numbered, file, desk = Site(site(text.replace("\n", "\r\n"), encoding)).sources
    assert (door.name, door.place) == ("Tür", "rtsp://me:a%2541%26%40%2F%23@192.0.2.1/a?key=a%2541%26%40%2F%23")
    assert door.coverage == Coverage((Polygon.of([0, 0, 0.5, 0.1]),), (Polygon.of([[0, 0], [1, 0], [1, 1]]),))
    assert (numbered.name, numbered.place) == ("010", "rtsp://192.0.2.2/a?b=c")
    assert (file.name, file.place.path) == ("no", tmp_path / "old/a.mp4")
    assert desk.place == "/dev/video0"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "must start with `cameras:`"),
        ("camera: {}", "unknown key 'camera'. Did you mean 'cameras'?"),
        ("cameras: {}", "lists no cameras"),
        ("cameras:\n- URL", "cameras: it must be indented `name: value` lines"),
        ("cameras:\n  a: URL\n  a: URL", "line 3 repeats 'a'"),
        ("cameras:\n\ta: URL", "line 2 is not valid YAML"),
        ("cameras:\n  a:", "camera 'a', url: it is empty"),
        ("cameras:\n  a:\n    uri: URL", "camera 'a': unknown key 'uri'. Did you mean 'url'?"),
        ("cameras:\n  a:\n    url: [URL]", "camera 'a', url: it must be one piece of text"),
        ("cameras:\n  a: rtsp://me:${UNSET_IN_TESTS}@127.0.0.1", "environment variable UNSET_IN_TESTS"),
        (
            "cameras:\n  a:\n    url: URL\n    masks: [[0, 0, 640, 40]]",
            "camera 'a', mask 1: its numbers must be from 0",
        ),
        ("cameras:\n  a:\n    url: URL\n    zones: [0, 0, 1, 1]", "camera 'a', zone 1: write a box as"),
        ("cameras:\n  a:\n    url: URL\n    ca_file: absent.pem", "Cannot read the certificate"),
        ("RULES {classes: [lefty]}", "rule 1: there is no class 'lefty'. Did you mean 'left'?"),
        ("RULES {classes: left}", "rule 1, classes: it must be a list"),
        ("RULES {cameras: [b]}", "rule 1: there is no camera 'b'. Use a."),
        ("RULES {threshold: 80}", "rule 1, threshold: it must be less than or equal to 1"),
        ("RULES {min_seconds: 2s}", "rule 1, min_seconds: it must be a plain number"),
        ("RULES {cooldown: 5}", "Did you mean 'cooldown_seconds'?"),
        ("RULES {}\n- {classes: [Left]}", "rule 2 would never apply"),
    ],
)
def test_a_mistake_is_explained(site, unite, text, complaint):
    text = text.replace("RULES", "cameras:\n  a: URL\nrules:\n-").replace("URL", "rtsp://me:secret@127.0.0.1:0/a")
    status, _, messages = unite("watch", live.MODEL, "--site", site(text))
    assert status == 2
    assert complaint in messages
    assert "secret" not in messages


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ("[{classes: [Right]}]", {"a": ["right"], "b": ["right"]}),
        ("[{cameras: [a], classes: [left], threshold: 1}, {}]", {"a": ["right"], "b": ["left", "right"]}),
        ("[{classes: [left], min_seconds: 2}, {cameras: [b], min_seconds: 0.3}]", {"a": [], "b": ["right"]}),
    ],
)
def test_rules_choose_the_events(scene, site, predictor, rules, expected):
    segments = list(predictor.watch({"a": scene, "b": scene}, live.WINDOW, site=site(f"rules: {rules}")))
    for name, labels in expected.items():
        mine = [segment for segment in segments if segment.source == name]
        assert [segment.label for segment in mine if segment.label] == labels
        assert sum(segment.end - segment.start for segment in mine) == pytest.approx(live.SECONDS)


def test_a_cool_down_holds_an_action_back_and_does_not_lose_a_long_one():
    def apply(start, end=None, label="a", region=0):
        segment = Segment("", start, end, label, 1, "segment" if end else "start", region=region)
        return [(each.kind, each.label) for each in rules.apply(segment)]

    rules = RuleFilter({"a": Rule(cooldown_seconds=10), "b": Rule()})
    assert apply(0) + apply(0, 1) == [("start", "a"), ("segment", "a")]
    assert apply(2) + apply(3, label="b", region=1) + apply(2, 4) == [("start", "b"), ("segment", None)]
    assert apply(8) + list(rules.release(9.9)) == []
    assert [start.start for start in rules.release(10)] == [8]
    assert apply(8, 15) + apply(16) + apply(16, 21) == [("segment", "a"), ("start", "a"), ("segment", "a")]


def test_a_live_action_is_announced_once_it_has_lasted(scene, site, predictor, tmp_path):
    rng = np.random.default_rng(1)
    short, long = (footage.sliding_square(is_right, rng, dark=True) for is_right in (True, False))
    parts = [short[:1].repeat(16, axis=0), short, short, short[-1:].repeat(40, axis=0), *[long] * 200]
    video = footage.encode(tmp_path / "a.mp4", np.concatenate(parts), crf="18", g="250")
    with closing(Camera(video, speed=2)) as camera:
        path = site(f"cameras:\n  door: {camera.url}\nrules:\n- min_seconds: 1.3")
        with closing(predictor.watch(site=path)) as watch:
            first = next(segment for segment in watch if segment.label)
            assert (first.kind, first.label, watch.statuses[0].suppressed) == ("start", "left", 1)
            assert len(camera.captures) < sum(map(len, parts))


def test_the_service_example(monkeypatch, unite):
    for line in (EXAMPLES / "unite.env").read_text().splitlines():
        if not line.startswith("#"):
            monkeypatch.setenv(*line.split("=", 1))
    site = Site(EXAMPLES / "site.yaml")
    assert set(site.rules(site.sources, ["fall", "fight", "run"])["yard"]) == {"fall", "fight"}
    unit = (EXAMPLES / "unite.service").read_text().replace("\\\n", "")
    command = next(line for line in unit.splitlines() if line.startswith("ExecStart=")).split()[1:]
    status, _, messages = unite(*command)
    assert (status, "site.yaml does not exist" in messages) == (2, True)  # so every flag was understood


def test_watching_files_shows_progress_and_ends_with_a_summary(scene, unite, tmp_path, monkeypatch):
    monkeypatch.setattr("unite_sdk.cli.watch_progress._LINE_SECONDS", 0.001)
    arguments = "watch", live.MODEL, scene, tmp_path / "absent.mp4", f"again={scene}", "--window", live.WINDOW, "--json"
    _, output, messages = unite(*arguments)
    assert "Watching: " in messages
    assert messages.splitlines()[-1] == (
        "Watched 14 s of 2 files: 4 events (left 2, right 2), or 1022.7 an hour. 1 file could not be read."
    )
    ids = [json.loads(line).get("id") for line in output.splitlines()]
    assert len(set(ids)) == len(ids)
    assert set(ids) == {json.loads(line).get("id") for line in unite(*arguments)[1].splitlines()}
