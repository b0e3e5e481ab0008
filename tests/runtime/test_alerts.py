import base64
import json
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np
import pytest
from PIL import Image

import footage
import live
from services import Hook, MediaMtx, Mosquitto, Subscriber, free_port
from streaming import Camera, Publisher
from unite_sdk import Predictor
from unite_sdk.runtime.alerts.backlog import Backlog
from unite_sdk.runtime.alerts.courier import Courier
from unite_sdk.runtime.alerts.mqtt import Mqtt
from unite_sdk.runtime.alerts.webhook import Webhook
from unite_sdk.video.areas import Box
from unite_sdk.video.excerpts import save_picture
from unite_sdk.video.identity import Video
from unite_sdk.video.streams import Source

WATCH = ["watch", str(live.MODEL), "--window", str(live.WINDOW), "--json"]
scene = live.scene
started = live.started


@pytest.fixture(autouse=True)
def _own_state(tmp_path, monkeypatch):
    monkeypatch.setenv("UNITE_STATE", str(tmp_path / "state"))


def launch(*arguments):
    command = [sys.executable, "-m", "unite_sdk", *WATCH, *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def deliver(receiver, numbers):
    courier = Courier(receiver)
    for number in numbers:
        courier.add(json.dumps({"n": number}))
    return courier


def stop(courier):
    courier.finish()
    courier.join(30)


def test_a_webhook_gets_each_event_as_it_is_printed(scene, started, unite):
    hook = started(Hook())
    url = hook.url.replace("//", "//me:pä ss@") + "/in?token=a#b"
    status, output, _ = unite(*WATCH, scene, "--webhook", url)
    events = [line for line in map(json.loads, output.splitlines()) if line["label"]]
    assert (status, [event["label"] for event in events]) == (0, ["left", "right"])
    alerts = [hook.take() for _ in events]
    assert [{name: alert[name] for name in event} for alert, event in zip(alerts, events, strict=True)] == events
    assert (alerts[0]["kind"], alerts[0]["path"].startswith("/in?token=a")) == ("segment", True)
    assert alerts[0]["authorization"] == f"Basic {base64.b64encode('me:pä ss'.encode()).decode()}"
    assert hook.alerts.empty()


def test_a_failure_is_retried_in_order_and_a_refusal_is_counted(started, capsys):
    hook = started(Hook(503, 401, 200, 422, 500))
    courier = deliver(Webhook(hook.url, None), range(4))
    assert [hook.take()["n"] for _ in range(3)] == [0, 2, 3]
    stop(courier)
    assert (courier.sent, courier.dropped, len(courier.backlog)) == (3, 1, 0)
    assert "it answered 422" in capsys.readouterr().err


def test_a_receiver_that_hangs_does_not_delay_watching(scene, started):
    hook = started(Hook())
    hook.is_awake.clear()
    with closing(Predictor(live.MODEL).watch(scene, live.WINDOW, webhook=hook.url)) as watch:
        last = next(segment for segment in watch if segment.end == live.SECONDS)
        assert last.label is None
        assert hook.alerts.empty()
        hook.is_awake.set()
    assert [hook.take()["label"] for _ in live.EVENTS] == ["left", "right"]


def test_a_full_queue_loses_the_oldest_and_counts_them(tmp_path):
    backlog = Backlog(tmp_path / "a.sqlite", capacity=3)
    assert [backlog.add(str(number)) for number in range(5)] == [0, 0, 0, 1, 1]
    reopened = Backlog(tmp_path / "a.sqlite")
    assert (len(reopened), reopened.oldest()[1]) == (3, "2")


def test_two_watchers_with_one_receiver_send_nothing_twice(started):
    hook = started(Hook())
    couriers = [deliver(Webhook(hook.url, None), range(first, first + 10)) for first in (0, 10)]
    for courier in couriers:
        stop(courier)
    assert [alert["n"] for alert in hook.alerts.queue] == list(range(20))


@live.needs("mosquitto")
def test_every_event_arrives_after_the_broker_was_down_and_the_watcher_was_killed(scene, tmp_path, started):
    broker = started(Mosquitto(tmp_path))
    subscriber = started(Subscriber(broker))
    arguments = started(Camera(scene, speed=4, loops=True)).url, "--mqtt", f"{broker.url}/site/door"
    printed = []
    with launch(*arguments) as first:
        arrived = [subscriber.take()]
        broker.close()
        while "cannot reach" not in first.stderr.readline():
            assert first.poll() is None
        for line in map(json.loads, first.stdout):
            printed += [line] if line["label"] else []
            if len(printed) == 10:
                first.kill()
    broker.start()
    with launch(*arguments) as second:
        keys = [(line["id"], line["kind"]) for line in printed]
        while (arrived[-1]["id"], arrived[-1]["kind"]) != keys[-1]:
            arrived.append(subscriber.take())
        second.kill()
    assert list(dict.fromkeys((alert["id"], alert["kind"]) for alert in arrived)) == keys
    assert {alert["topic"] for alert in arrived} == {"site/door"}


@live.needs("mosquitto", "mosquitto_passwd")
def test_what_a_wrong_password_or_a_forbidden_topic_held_up_is_kept(tmp_path, started, capsys):
    subprocess.run(["mosquitto_passwd", "-c", "-b", tmp_path / "users", "me", "r/ght#"], check=True)
    (tmp_path / "rights").write_text("topic read #\nuser me\ntopic write unite/events\n")
    broker = started(Mosquitto(tmp_path, f"password_file {tmp_path}/users", f"acl_file {tmp_path}/rights"))
    subscriber = started(Subscriber(broker))
    for credentials in ("me:wrong@", ""):
        stop(deliver(Mqtt(broker.url.replace("//", f"//{credentials}"), None), [credentials]))
        assert "Not authorized" in capsys.readouterr().err
    stop(deliver(Mqtt(broker.url.replace("//", "//me:r/ght#@"), None), []))
    assert [subscriber.take()["n"] for _ in range(2)] == ["me:wrong@", ""]


@live.needs("mosquitto", "openssl")
def test_a_broker_behind_tls(tmp_path, started, capsys):
    file, _ = live.certificate(tmp_path, "broker", "-addext", "subjectAltName=IP:127.0.0.1")
    port = free_port()
    listener = f"listener {port} 127.0.0.1", f"certfile {file}", f"keyfile {file.with_suffix('.key')}"
    subscriber = started(Subscriber(started(Mosquitto(tmp_path, *listener))))
    stop(deliver(Mqtt(f"mqtts://127.0.0.1:{port}", None), [1]))
    assert "--ca-file" in capsys.readouterr().err
    stop(deliver(Mqtt(f"mqtts://127.0.0.1:{port}", file), []))
    assert subscriber.take()["n"] == 1


@pytest.mark.parametrize(
    ("flag", "value", "complaint"),
    [
        ("--webhook", "127.0.0.1/secret", "http://"),
        ("--webhook", "http://me:secret@127.0.0.1:port/", "http://"),
        ("--mqtt", "http://me:secret@127.0.0.1", "mqtt://"),
        ("--mqtt", "mqtt://me:secret@127.0.0.1/a/#", "wildcards"),
        ("--ca-file", "absent.pem", "No such file"),
        ("--ca-file", __file__, "PEM"),
    ],
)
def test_a_wrong_outlet_is_explained(scene, unite, flag, value, complaint):
    status, output, messages = unite(*WATCH, scene, flag, value)
    assert (status, output, complaint in messages, "secret" in messages) == (2, "", True, False)


@live.needs("mediamtx")
def test_no_secret_leaves(scene, tmp_path, started, monkeypatch):
    server = started(MediaMtx(tmp_path, "s3cret@#1"))
    camera = started(Publisher(scene, f"{server.url}/door", speed=4))
    live.wait_for(lambda: camera.captures)
    hook = started(Hook(500))
    host = server.url.removeprefix("rtsp://")
    out = tmp_path / "out"
    (tmp_path / "site.yaml").write_text(f"cameras:\n  door: rtsp://viewer:${{PASSWORD}}@{host}/door\n")
    monkeypatch.setenv("PASSWORD", "s3cret@#1")
    monkeypatch.setenv("UNITE_STATE", str(out))
    monkeypatch.setenv("UNITE_WEBHOOK", f"{hook.url}/s3cretpath?key=s3cret")
    monkeypatch.setenv("UNITE_API_KEY", "s3cret")
    with launch(
        *[f"rtsp://viewer:{password}@{host}/door?key=s3cret" for password in ("s3cret@#1", "s3cretwrong")],
        *["--site", tmp_path / "site.yaml", "--mqtt", f"mqtt://me:s3cret@{host}"],
        *["--snapshots", out, "--csv", out / "log.csv", "--metrics-port", "0"],
    ) as process:
        url = next(line for line in process.stderr if "Metrics" in line).split()[3].rstrip(",")
        alerts = []
        while len({alert["source"] for alert in alerts}) < 3:
            alerts.append(hook.take() | {"path": None})
        metrics = httpx.get(url, headers={"X-API-Key": "s3cret"}, trust_env=False).text
        process.send_signal(signal.SIGTERM)
        texts = [process.stdout.read(), process.stderr.read(), metrics, json.dumps(alerts)]
    files = [path for path in out.rglob("*") if path.is_file()]
    assert process.returncode == 0
    assert 'camera="door"' in metrics
    assert {".mp4", ".jpg", ".csv", ".sqlite"} <= {path.suffix for path in files}
    assert "s3cret" not in " ".join([*texts, *map(str, files), *(path.read_text("latin-1") for path in files)])


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.ts", "libx264"), ("a.webm", "libvpx")])
def test_a_files_events_get_snapshots(tmp_path, name, codec):
    video = live.write_scene(tmp_path / name, codec, bf="2")
    predictor = Predictor(live.MODEL)
    actions = [each for each in predictor.watch({"../a b": video}, live.WINDOW, snapshots=tmp_path / "s") if each.label]
    assert {Path(action.clip).parent for action in actions} == {tmp_path / "s/a-b"}
    left, right = (live.frames_in(action.clip) for action in actions)
    assert left[-1][0] == pytest.approx(actions[0].end + 3, abs=0.2)
    assert [time for time, _ in right] == pytest.approx(np.arange(len(right)) / 12.5, abs=0.01)
    if codec == "libx264":
        assert np.array_equal([pixels for _, pixels in right], [p for _, p in live.frames_in(video)[-len(right) :]])
    middle = live.frames_in(video)[int(12.5 * (actions[1].start + actions[1].end) / 2)][1]
    assert np.abs(np.asarray(Image.open(actions[1].picture), int) - middle).mean() < 1


def test_a_picture_shows_its_box(tmp_path):
    video = footage.encode(tmp_path / "a.mp4", np.zeros((3, 200, 400, 3), np.uint8))
    save_picture(Video(tmp_path / "a.jpg"), Source.of(str(video)), 0, Box(0.25, 0.5, 0.5, 0.75))
    rows, columns = np.nonzero(np.asarray(Image.open(tmp_path / "a.jpg"))[..., 0] > 128)
    assert [columns.min(), rows.min(), columns.max(), rows.max()] == pytest.approx([100, 100, 200, 150], abs=2)


def test_the_folder_keeps_to_its_limit_and_deletes_only_its_own(scene, tmp_path):
    predictor = Predictor(live.MODEL)
    (theirs := tmp_path / "old/holiday.mp4").parent.mkdir()
    theirs.write_bytes(bytes(100_000))
    old = [each for each in predictor.watch({"old": scene}, live.WINDOW, snapshots=tmp_path) if each.label]
    size = sum(Path(path).stat().st_size for action in old for path in (action.picture, action.clip))
    list(predictor.watch({"new": scene}, live.WINDOW, snapshots=tmp_path, snapshots_mb=(size + 1) / 1e6))
    assert [path.parent.name for path in sorted(tmp_path.glob("*/*"))] == ["new"] * 4 + ["old"]
    assert theirs.exists()
