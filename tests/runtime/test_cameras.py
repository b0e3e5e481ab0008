"""Real streams, watched together through a freeze and a reconnection."""

import threading
from contextlib import ExitStack, closing
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import av
import httpx
import numpy as np
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

import live
from services import PATIENCE_SECONDS, MediaMtx
from streaming import Camera, Freeze, Publisher
from unite_sdk import Predictor
from unite_sdk.datasets.discovery import find_videos
from unite_sdk.errors import UsageError
from unite_sdk.runtime.watching import camera as camera_module
from unite_sdk.runtime.watching import live as buffers
from unite_sdk.runtime.watching.windows import WindowScorer

FREEZE = Freeze(3.1, 2)
NAMES = ["mjpeg", "mp4", "bursts", pytest.param("rtsp", marks=live.needs("mediamtx"))]
scene = live.scene


def wall(segment):
    return datetime.fromisoformat(segment.time).timestamp()


def readings(url):
    families = text_string_to_metric_families(httpx.get(f"{url}/metrics", trust_env=False).text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


@pytest.fixture(scope="module")
def watched(scene, tmp_path_factory):
    """Each camera is frozen after an action, and cut after the next. Watching ends when all have shown a third."""
    folder = tmp_path_factory.mktemp("watched")
    with ExitStack() as stack:
        cameras = {
            "mjpeg": Camera(live.write_scene(folder / "scene.mov", "mjpeg"), "mjpeg", loops=True),
            "mp4": Camera(scene, "mp4", loops=True),
            "bursts": Camera(scene, burst=0.8, loops=True),
        }
        if not live.needs("mediamtx").args[0]:
            server = stack.enter_context(closing(MediaMtx(folder)))
            cameras["rtsp"] = Publisher(scene, f"{server.url}/door")
            live.wait_for(lambda: cameras["rtsp"].captures)
        for camera in cameras.values():
            stack.callback(camera.close)
        urls = {name: camera.url for name, camera in cameras.items()}
        watch = Predictor(live.MODEL).watch(urls, live.WINDOW, snapshots=folder / "snapshots", metrics_port=0)
        stack.callback(watch.close)
        stack.callback((deadline := threading.Timer(2 * PATIENCE_SECONDS, watch.finish)).cancel)
        deadline.start()
        script = {name: ["freeze", "thaw", "cut", "restore", "done"] for name in cameras}
        records = {name: [] for name in cameras}
        for record in watch:
            records[record.source].append(record)
            camera, steps = cameras[record.source], script[record.source]
            awaited = "outage" if steps[:1] in (["thaw"], ["restore"]) else "segment"
            if steps and record.kind == awaited and (record.label or record.error):
                step = steps.pop(0)
                camera.is_up = step != "cut"
                if step == "freeze":
                    camera.freeze = FREEZE
                if not any(script.values()):
                    metrics = readings(watch.metrics_url)
                    watch.finish()
        assert not any(script.values())
    return SimpleNamespace(cameras=cameras, records=records, metrics=metrics, snapshots=folder / "snapshots")


@pytest.mark.parametrize("name", NAMES)
def test_events_are_stamped_with_the_time_of_their_capture(watched, name):
    truth = [
        (label, captured)
        for position, captured in watched.cameras[name].captures
        for start, _, label in live.EVENTS
        if position == pytest.approx(start)
    ]
    records = watched.records[name]
    # An action that was joined midway has a later start.
    joins = [records[0].start, *(record.end for record in records if record.kind == "outage" and record.end)]
    starts = [each for each in records if each.kind == "start" and all(abs(each.start - at) > 0.3 for at in joins)]
    errors = [min(abs(wall(each) - moment) for label, moment in truth if label == each.label) for each in starts]
    print(name, np.round(errors, 2))
    assert len(errors) >= 2
    assert max(errors) < 0.5


@pytest.mark.parametrize("name", NAMES)
def test_all_time_is_in_a_segment_or_an_outage(watched, name):
    ended = [record for record in watched.records[name] if record.end is not None]
    assert all(before.end == after.start for before, after in pairwise(ended))
    outages = [record for record in ended if record.kind == "outage"]
    frozen = sum(outage.end - outage.start for outage in outages if outage.error == "the stream froze")
    assert FREEZE.seconds - 0.3 < frozen < 2 * FREEZE.seconds  # a burst that it cuts is lost as well
    lost = next(record for record in watched.records[name] if record.kind == "outage" and record.end is None)
    assert [outage.start for outage in outages if outage.id == lost.id] == [lost.start]


def test_an_id_joins_a_start_to_its_segment(watched):
    records = [record for records in watched.records.values() for record in records]
    starts, ends = ([each for each in records if each.label and each.kind == kind] for kind in ("start", "segment"))
    assert [(each.id, each.time, each.clip) for each in starts] == [(each.id, each.time, each.clip) for each in ends]
    assert len({each.id for each in starts}) == len(starts)
    assert {record.model for record in records} == {Predictor(live.MODEL).manifest.files["model.safetensors"][:12]}


@pytest.mark.parametrize("name", NAMES)
def test_snapshots_show_their_event(watched, name):
    actions = [record for record in watched.records[name] if record.kind == "start"]
    assert {Path(action.clip) for action in actions} == {video.path for video in find_videos(watched.snapshots / name)}
    for action in actions:
        assert Image.open(action.picture).size == (64, 48)
        with av.open(action.clip) as clip:
            assert clip.streams.video[0].codec_context.name == ("mjpeg" if name == "mjpeg" else "h264")
    after_freeze = actions[1]
    seen = [each.label for each in Predictor(live.MODEL).watch(after_freeze.clip, live.WINDOW)]
    assert after_freeze.label in seen


def test_a_clip_is_the_streams_own_packets_with_a_margin(scene, tmp_path):
    with closing(Camera(scene, "mp4", loops=True)) as camera:
        watch = Predictor(live.MODEL).watch(camera.url, live.WINDOW, snapshots=tmp_path)
        with closing(watch):
            action = next(each for each in watch if each.label == "right")
            live.wait_for(Path(action.clip).exists)
    original = [pixels.tobytes() for _, pixels in 2 * live.frames_in(scene)]
    frames = live.frames_in(action.clip)
    copied = [pixels.tobytes() for _, pixels in frames]
    first = next(at for at in range(len(original)) if original[at : at + len(copied)] == copied)
    start, end, _ = live.EVENTS[1]
    assert first / 12.5 == pytest.approx(start - 3.2, abs=0.6)
    assert first / 12.5 + frames[-1][0] == pytest.approx(end + 3, abs=0.6)


def test_metrics_count_each_cameras_events_and_outages(watched):
    metrics = watched.metrics
    for name in watched.cameras:
        assert sum(metrics["unite_camera_events_total", name, label] for label in ("left", "right")) >= 3
        assert metrics["unite_camera_outages_total", name] >= 2
        assert metrics["unite_camera_unwatched_seconds_total", name] > FREEZE.seconds
        assert metrics["unite_camera_dropped_frames_total", name] == 0
        assert metrics["unite_camera_last_frame_timestamp_seconds", name] > wall(watched.records[name][0])
        assert metrics["unite_camera_lag_seconds", name] >= 0
        assert metrics["unite_camera_up", name] == 1


def test_a_hung_camera_does_not_look_like_a_quiet_one(scene, monkeypatch):
    monkeypatch.setattr("unite_sdk.runtime.alerts.metrics.TIMEOUT_SECONDS", 1)
    with closing(Camera(scene, loops=True)) as quiet, closing(Camera(scene, loops=True)) as hung:
        watch = Predictor(live.MODEL).watch({"quiet": quiet.url, "hung": hung.url}, live.WINDOW, metrics_port=0)

        def health():
            answer = httpx.get(f"{watch.metrics_url}/health", trust_env=False)
            return answer.status_code, answer.json()["up"]

        assert health() == (503, 0)
        with closing(watch):
            next(watch)
            live.wait_for(lambda: health() == (200, 2))
            hung.freeze = Freeze(0, 8)
            live.wait_for(lambda: health() == (503, 1))
            assert readings(watch.metrics_url)["unite_camera_up", "hung"] == 0


def test_metrics_are_under_serves_rules(scene):
    def statuses(headers, **options):
        with closing(predictor.watch(scene, metrics_port=0, **options)) as watch:
            urls = [f"{watch.metrics_url}/{path}" for path in ("metrics", "health")]
            return [httpx.get(url, headers=headers, trust_env=False).status_code for url in urls]

    predictor = Predictor(live.MODEL)
    assert statuses({"Host": "elsewhere.example"}) == [403, 403]
    assert statuses({"Origin": "https://elsewhere.example"}) == [403, 403]
    assert statuses({"Authorization": "Bearer wrong"}, api_key="key") == [401, 200]
    assert statuses({"Authorization": "Bearer key"}, api_key="key") == [200, 200]
    with pytest.raises(UsageError, match="UNITE_API_KEY"):
        predictor.watch(scene, metrics_port=0, metrics_host="0.0.0.0")


def test_frames_that_a_slow_model_loses_are_an_outage(scene, monkeypatch):
    def late(self, *arguments, **options):
        live.wait_for(lambda: buffer_of[0].dropped)
        return segments(self, *arguments, **options)

    def noted(*arguments):
        buffer_of.append(buffers.LiveBuffer(*arguments))
        return buffer_of[-1]

    buffer_of = []
    segments = WindowScorer.segments
    monkeypatch.setattr(WindowScorer, "segments", late)
    monkeypatch.setattr(camera_module, "LiveBuffer", noted)
    monkeypatch.setattr(camera_module, "BUFFERED_WINDOWS", 2)
    with (
        closing(Camera(scene, speed=4, loops=True)) as camera,
        closing(Predictor(live.MODEL).watch(camera.url, live.WINDOW)) as watch,
    ):
        outage = next(each for each in watch if each.kind == "outage")
    assert outage.error == buffers.BEHIND
    assert outage.dropped >= 4
    assert outage.end - outage.start == pytest.approx((outage.dropped + 1) * live.WINDOW / 4, abs=0.01)
