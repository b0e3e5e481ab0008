import base64
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from unite_sdk.common.files import cache_folder
from unite_sdk.errors import UniteError
from unite_sdk.methods.unite.presets import resolve_config
from unite_sdk.runs import claim
from unite_sdk.runs.downloads import download
from unite_sdk.runs.overrides import read_settings

PASSWORD = "my secret#/@"


class Private(BaseHTTPRequestHandler):
    def do_GET(self):
        is_known = self.headers["Authorization"] == f"Basic {base64.b64encode(f'me:{PASSWORD}'.encode()).decode()}"
        body = b"other weights" if "version=2" in self.path else b"weights"
        self.send_response(200 if is_known else 401)
        self.send_header("Content-Length", str(len(body) + ("short" in self.path)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def url(tmp_path, monkeypatch):
    monkeypatch.setenv("UNITE_CACHE", str(tmp_path / "cache"))
    with HTTPServer(("127.0.0.1", 0), Private) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://me:{PASSWORD}@127.0.0.1:{server.server_port}/secret/umt.pth?token=secret"
        server.shutdown()


def settings(url):
    return resolve_config("paper", False, {"student.weights": url})


@pytest.fixture
def run(url, tmp_path):
    claim.record_inputs(tmp_path / "run", settings(url), {"target": tmp_path}, "0" * 64)
    (tmp_path / "run/checkpoints").mkdir()
    (tmp_path / "run/checkpoints/distill.safetensors").touch()
    return tmp_path / "run"


def test_a_run_saves_no_token_and_resumes_under_a_new_one(run, url):
    assert "secret" not in (run / "config.yaml").read_text()
    claim.require_same_settings(run, settings(url))
    claim.require_same_settings(run, settings(f"{url}-renewed"))
    with pytest.raises(UniteError, match=r"other settings: student\.weights") as refusal:
        claim.require_same_settings(run, settings(f"{url}&version=2"))
    assert "secret" not in str(refusal.value)
    assert "names other content" in str(refusal.value)


def test_a_run_resumes_from_its_own_config(run):
    config = resolve_config("auto", False, read_settings(run / "config.yaml"))
    claim.require_same_settings(run, config)
    assert download(config.student.weights, cache_folder() / "downloads").read_bytes() == b"weights"
    shutil.rmtree(cache_folder())
    with pytest.raises(UniteError, match="Pass their whole URL"):
        download(config.student.weights, cache_folder() / "downloads")


def test_a_run_that_saved_the_whole_url_resumes_and_forgets_it(run, url):
    saved = read_settings(run / "config.yaml")["student"]["weights"]
    (run / "config.yaml").write_text((run / "config.yaml").read_text().replace(saved, f"'{url}'"))
    claim.require_same_settings(run, settings(url))
    claim.record_inputs(run, settings(url), {"target": run}, "0" * 64)
    assert read_settings(run / "config.yaml")["student"]["weights"] == saved


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("me:", "you:", "401"),
        ("umt", "short", "cut short"),
        ("token=", "token= ", "faulty"),
        ("token=secret", f"token=secret#sha256={'0' * 64}", "does not give the weights"),
    ],
)
def test_a_failed_download_shows_no_secret_and_leaves_nothing(url, tmp_path, old, new, cause):
    with pytest.raises(UniteError, match=cause) as failure:
        download(url.replace(old, new), tmp_path / "downloads")
    assert "secret" not in str(failure.value)
    assert not list((tmp_path / "downloads").iterdir())


def test_a_faulty_settings_file_is_not_quoted(tmp_path):
    (tmp_path / "a.yaml").write_text("seed: 1\nweights: https://me:secret: x@host/umt.pth\n")
    with pytest.raises(UniteError, match="at line 2") as failure:
        read_settings(tmp_path / "a.yaml")
    assert "secret" not in str(failure.value)
