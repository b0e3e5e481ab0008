import json
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np
import pytest
import tritonclient.http as triton
from fastapi.testclient import TestClient

import footage
import scenes
from server import serving
from unite_sdk import Predictor
from unite_sdk.serve.app import create_app
from unite_sdk.serve.limits import Limits
from unite_sdk.serve.service import Service

EXAMPLES = Path(__file__).parents[2] / "examples"
FIXTURE = Path(__file__).parents[1] / "fixtures/format-2"


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("uploads")


@pytest.fixture(scope="module")
def url(finished_run, scratch):
    limits = "--max-upload-mb", 1, "--max-megapixels", 0.01, "--max-seconds", 15, "--max-queue", 4
    with serving(finished_run, *limits, TMPDIR=str(scratch)) as (address, _):
        yield address


@pytest.fixture(scope="module")
def clip(domains):
    return domains / "test/right/1.mp4"


def post(url, content, route="predict", name="a.mp4", **options):
    return httpx.post(f"{url}/{route}", files={"file": (name, content)}, timeout=60, **options)


def begin_upload(url, length):
    connection = socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=30)
    head = "POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: multipart/form-data; boundary=x\r\n"
    connection.sendall(f"{head}Content-Length: {length}\r\n\r\n".encode())
    return closing(connection)


def in_process(finished_run, key=None, **limits):
    service = Service(Predictor(finished_run), Limits(**limits))
    service.is_ready = True
    return service, TestClient(create_app(service, key), base_url="http://localhost")


@pytest.mark.parametrize("binary", [True, False])
def test_one_clip_gives_one_answer_through_every_interface(url, finished_run, clip, unite, binary):
    predictor = Predictor(finished_run)
    expected = predictor.predict(clip).probabilities
    assert json.loads(unite("predict", finished_run, clip, "--json")[1])["probabilities"] == pytest.approx(
        expected, abs=1e-6
    )
    assert post(url, clip.read_bytes()).json()["probabilities"] == pytest.approx(expected, abs=1e-6)

    client, views = triton.InferenceServerClient(url.removeprefix("http://")), predictor.views(clip)[None]
    assert (client.is_server_live(), client.is_server_ready(), client.is_model_ready("unite", "1")) == (True,) * 3
    assert not client.is_model_ready("other")
    assert client.get_model_metadata("unite")["parameters"]["backend"] == predictor.backend
    tensor = triton.InferInput("views", views.shape, "UINT8").set_data_from_numpy(views, binary)
    result = client.infer("unite", [tensor], outputs=[triton.InferRequestedOutput("probabilities", binary)])
    np.testing.assert_allclose(result.as_numpy("probabilities"), [list(expected.values())], atol=1e-6)
    measured = client.infer("unite", [tensor]).as_numpy("view_measures")[0].mean(axis=0)
    assert measured.tolist() == pytest.approx(np.hstack(list(predictor.predict(clip).measures.values())), abs=1e-5)


def test_the_example_clients(url, finished_run, clip):
    for example in (["http_client.py", url], ["triton_client.py", url.removeprefix("http://"), finished_run]):
        assert subprocess.check_output([sys.executable, EXAMPLES / example[0], *example[1:], clip]) == b"right\n"


def test_fast_metrics_and_docs(url, clip):
    answers = [post(url, clip.read_bytes(), **how) for how in ({}, {"params": {"fast": 1}}, {"data": {"fast": "true"}})]
    assert [answer.json()["views"] for answer in answers] == [9, 1, 1]
    assert post(url, b"", params={"fast": "maybe"}).status_code == 422
    assert 'unite_requests_total{route="predict",status="200"}' in httpx.get(f"{url}/metrics").text
    assert {"/predict", "/v2/models/{name}/infer"} <= set(httpx.get(f"{url}/openapi.json").json()["paths"])


@pytest.mark.parametrize(
    "change",
    [
        {"shape": [1, 1, 4, 32, 32, 4]},
        {"data": [1, 2]},
        {"data": [256] * 12288},
        {"data": [0.5] * 12288},
        {"datatype": "FP32"},
        {"data": None},
    ],
)
def test_a_wrong_tensor_is_refused(url, change):
    tensor = {"name": "views", "datatype": "UINT8", "shape": [1, 1, 4, 32, 32, 3], "data": [0] * 12288}
    answer = httpx.post(f"{url}/v2/models/unite/infer", json={"inputs": [tensor | change]})
    assert (answer.status_code, list(answer.json())) == (400, ["error"])


def test_bad_uploads_are_refused_with_a_reason_and_leave_nothing(url, clip, scratch, tmp_path):
    wide = footage.encode(tmp_path / "wide.mp4", footage.numbered_frames(2)).read_bytes()
    long = footage.encode(tmp_path / "long.mp4", np.zeros((400, 16, 16, 3), np.uint8)).read_bytes()
    playlists = [
        f"ffconcat version 1.0\nfile '{clip}'\n",
        f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{clip}\n#EXT-X-ENDLIST\n",
    ]
    cases = [
        (wide, 413, "megapixels"),
        (long, 413, "longer than"),
        (b"", 422, "empty"),
        (clip.read_bytes()[:900], 422, "cut short"),
    ]
    for content, status, reason in cases + [(text.encode(), 422, "not a video") for text in playlists]:
        answer = post(url, content, name="../a.m3u8")
        assert (answer.status_code, reason in answer.json()["error"]) == (status, True)
        assert str(scratch) not in answer.text
    assert httpx.post(f"{url}/predict", data={"file": str(clip)}).status_code == 422
    with begin_upload(url, 2_000_000) as connection:
        assert b" 413 " in connection.recv(99)
    chunks = [b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n', bytes(1_000_001)]
    assert (
        httpx.post(
            f"{url}/predict", content=iter(chunks), headers={"Content-Type": "multipart/form-data; boundary=x"}
        ).status_code
        == 413
    )
    for route in ("describe", "preview.mp4"):
        assert [post(url, content, route).status_code for content in (wide, long, b"")] == [413, 413, 422]
    assert not list(scratch.glob("unite*"))


def test_stalled_uploads_hold_no_place_in_the_queue(url, clip):
    stalled = [begin_upload(url, 1000) for _ in range(8)]
    assert post(url, clip.read_bytes()).status_code == 200
    for connection in stalled:
        connection.thing.close()


def test_overload_gets_answers_or_503s_and_shares_batches(url, recording):
    with ThreadPoolExecutor(24) as pool:
        answers = list(pool.map(lambda _: post(url, recording[0].read_bytes()), range(24)))
    assert {(answer.status_code, answer.headers.get("retry-after")) for answer in answers} == {(200, None), (503, "1")}


def test_a_slow_decode_is_stopped(finished_run, recording, clip):
    service, client = in_process(finished_run, decode_seconds=0.001)
    assert "hung" in client.post("/predict", files={"file": recording[0].read_bytes()}).json()["error"]
    service.limits = Limits()
    assert client.post("/predict", files={"file": clip.read_bytes()}).json()["label"] == "right"


def test_uploads_of_wide_pictures_get_boxes(tmp_path):
    frames = scenes.scene(2)
    path = scenes.walk(frames, 480, 60, "left")
    upload = {"file": scenes.save(tmp_path / "a.mp4", frames).read_bytes()}
    service, client = in_process(FIXTURE)
    service.predictor.classifier.manifest = scenes.classifier().manifest
    service.predictor.classifier.run.backend = scenes.Direction()
    answers = [client.post("/predict", files=upload).json(), *client.post("/timeline", files=upload).json()]
    assert [(answer["label"], scenes.holds(answer["box"], path)) for answer in answers] == [("left", True)] * 2


def test_the_decode_limit_bounds_a_whole_timeline(tmp_path, clip):
    """Each sample comes far sooner than the limit, but there are 50,000 of them."""
    slow = footage.encode(tmp_path / "a.mkv", footage.numbered_frames(1500, 64, 64), stamps=range(0, 150_000, 100))
    service, client = in_process(FIXTURE, video_seconds=9000)
    assert client.post("/timeline", files={"file": clip.read_bytes()}).status_code == 200
    service.limits = Limits(video_seconds=9000, decode_seconds=0.5)
    answer = client.post("/timeline", files={"file": slow.read_bytes()})
    assert (answer.status_code, "too slow" in answer.json()["error"]) == (422, True)


@pytest.mark.parametrize("route", ["/predict", "/timeline"])
def test_a_damaged_upload_whose_clock_jumps_gets_an_answer_and_a_warning(tmp_path, route):
    frames = footage.numbered_frames(96)
    path = footage.encode(tmp_path / "a.mp4", frames, stamps=footage.with_jump(frames, 8520), bf="0")
    answer = in_process(FIXTURE)[1].post(route, files={"file": footage.wipe(path, range(60, 72)).read_bytes()})
    assert answer.status_code == 200
    assert "damaged between 8522.40 s" in (answer.json() if route == "/predict" else answer.json()[-1])["warning"]


def test_not_ready_until_warm(finished_run):
    service, client = in_process(finished_run)
    service.is_ready = False
    assert [client.get(f"/v2/health/{name}").status_code for name in ("live", "ready")] == [200, 503]
    assert client.get("/v2/models/unite/ready").status_code == 503
    service.is_ready = True
    assert client.get("/v2/models/unite/ready").json() == {"name": "unite", "ready": True}


def test_who_may_ask(finished_run, unite):
    _, locked = in_process(finished_run, key="sesame")
    tries = [{}, {"X-API-Key": "sesam"}, {"X-API-Key": "sesame"}, {"Authorization": "Bearer sesame"}]
    assert [locked.get("/metrics", headers=headers).status_code for headers in tries] == [401, 401, 200, 200]
    assert ["wrong" in locked.get("/metrics", headers=headers).text for headers in tries[:2]] == [False, True]
    assert locked.get("/v2/health/ready").status_code == 200
    _, local = in_process(finished_run)
    tries = [{}, {"Host": "rebound.example"}, {"Origin": "https://elsewhere.example"}]
    assert [local.get("/metrics", headers=headers).status_code for headers in tries] == [200, 403, 403]
    status, _, messages = unite("serve", finished_run, "--host", "0.0.0.0")
    assert (status, "UNITE_API_KEY" in messages) == (2, True)


def test_sigterm_finishes_the_request_in_hand(finished_run, clip):
    body = (
        b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
        + clip.read_bytes()
        + b"\r\n--x--\r\n"
    )
    with serving(finished_run) as (url, process), begin_upload(url, len(body)) as connection:
        httpx.get(f"{url}/v2/health/live")  # by now the first request has been seen
        process.send_signal(signal.SIGTERM)
        time.sleep(0.5)
        connection.sendall(body)
        assert b'"label":"right"' in connection.makefile("rb").read()
        assert process.wait(30) == 0
