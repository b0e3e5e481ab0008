"""The manual's commands and snippets, and the examples that no other test runs, on tiny networks."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from glob import glob
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import typer

import footage
from unite_sdk import cli
from unite_sdk.demo import run as demo
from unite_sdk.methods.unite import presets
from unite_sdk.methods.unite.presets import resolve_config
from unite_sdk.runs.overrides import read_settings
from unite_sdk.runtime.watching.site import Site
from unite_sdk.video.encode import write_video

ROOT = Path(__file__).parents[1]
TUTORIAL = ROOT / "docs/tutorial.md"
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {TUTORIAL})]
# These need a GPU or a camera, never end, or train again. Their arguments are checked here, and other tests run them.
ONLY_PARSED = re.compile(r"tensorrt|rtsp:|--site|--gpus|--port|serve|handcentric|HandCentric|demo")


def blocks(language, pages=PAGES):
    return [block for page in pages for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


COMMANDS = sorted(
    {line for block in blocks("sh") for line in block.replace("\\\n", "").splitlines() if line.startswith("unite ")}
)


@pytest.fixture
def tiny_presets(finished_run, monkeypatch):
    config = resolve_config("cpu", False, read_settings(finished_run / "config.yaml"))
    for name in ("cpu", "base"):
        monkeypatch.setitem(presets.PRESETS, name, lambda: config)


@pytest.fixture
def as_in_the_manual(tiny_presets, finished_run, domains, recording, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(finished_run, "runs/night")
    places = {"day": "source", "night": "target", "labelled": "test", "clip.mp4": "test/left/0.mp4"}
    for name, place in (places | {"recording.mp4": recording[0]}).items():
        Path(name).symlink_to(domains / place)
    Path("labels.csv").write_text("path,label\nnight/0left.mp4,left\n")
    for seed in range(3):
        write_video(Path(f"ordinary/{seed}.mp4"), footage.sliding_square(True, np.random.default_rng(seed))[[5] * 12])
    Path("events.csv").write_text("path,start,end,label\nrecording.mp4,1.6,2.1,left\n")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command(as_in_the_manual, unite, command):
    arguments = shlex.split(command, comments=True)[1:]
    if ONLY_PARSED.search(command):
        verb = typer.main.get_command(cli.app)
        while hasattr(verb, "commands"):
            verb = verb.commands[arguments.pop(0)]
        assert verb.make_context("unite", arguments).params
    else:
        if "--against" in arguments:
            shutil.copytree("runs/night", arguments[1])
        if arguments[0] == "adapt" and "--from" not in arguments:
            shutil.rmtree("runs/night")  # or it would find the run finished
        status, output, messages = unite(*arguments, *["--seconds", "0"] * ("bench" in arguments))
        assert (status, bool(output)) == (0, True), messages


@pytest.mark.parametrize("snippet", [block for block in blocks("python") if not ONLY_PARSED.search(block)])
def test_a_snippet(as_in_the_manual, capsys, snippet):
    exec(snippet, {})
    assert "left" in capsys.readouterr().out


@pytest.mark.parametrize("site", [block for block in blocks("yaml") if block.startswith("cameras:")])
def test_a_site_file(tmp_path, monkeypatch, site):
    monkeypatch.setenv("DOOR_PASSWORD", "secret")
    (tmp_path / "a.yaml").write_text(site)
    assert Site(tmp_path / "a.yaml").sources


@pytest.mark.parametrize("settings", [block for block in blocks("yaml") if not block.startswith("cameras:")])
def test_a_settings_file(tmp_path, settings):
    (tmp_path / "a.yaml").write_text(settings)
    assert resolve_config("cpu", False, read_settings(tmp_path / "a.yaml")) != presets.cpu()


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, TUTORIAL, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    assert links
    for name, anchor in links:
        place = page.parent / name if name else page
        assert place.exists()
        assert not anchor or anchor in anchors(place)


def run_example(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    runpy.run_path(str(ROOT / "examples" / name))


@pytest.fixture
def demo_videos(tmp_path, monkeypatch):
    """Under the demo's names, but easy enough for a tiny network: a square slides another way for each class."""

    def draw(action, night, rng):
        frames = footage.sliding_square(True, rng, dark=night)[:, :, 8:56]
        return np.rot90(frames, demo.ACTIONS.index(action), axes=(1, 2)).copy()

    monkeypatch.setattr(demo, "draw", draw)
    monkeypatch.setattr(demo, "Adapter", Mock())
    demo.run_demo(tmp_path / "runs/demo", "cpu")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def receiver():
    with subprocess.Popen(
        [sys.executable, ROOT / "examples/receiver.py", "0"], stdout=subprocess.PIPE, text=True
    ) as it:
        yield it
        it.terminate()


def test_the_tutorial(tiny_presets, demo_videos, receiver, unite, tmp_path, monkeypatch):
    monkeypatch.setenv("UNITE_STATE", str(tmp_path / "state"))
    address = receiver.stdout.readline().split()[-1]
    (site,) = blocks("yaml", [TUTORIAL])
    Path("runs/demo/site.yaml").write_text(site)

    for command in "".join(blocks("sh", [TUTORIAL])).replace("http://127.0.0.1:8765", address).splitlines():
        match [found for word in shlex.split(command) for found in sorted(glob(word)) or [word]]:
            case ["unite", *arguments]:
                status, output, messages = unite(*arguments)
                assert (status, bool(output)) == (0, True), messages
            case ["cd", folder]:
                monkeypatch.chdir(folder)
            case ["python", script, *arguments]:
                assert Path(script).exists()
                run_example(monkeypatch, Path(script).name, *arguments)
            case _:  # the fixtures stand for these
                assert re.match(r"make demo$|source .venv|python3 ../../examples/receiver.py 8765$", command)

    receiver.terminate()
    alerts = [json.loads(line) for line in receiver.stdout]
    shown = [json.loads(line) for line in TUTORIAL.read_text().splitlines() if line.startswith("{")]
    assert [alert["label"] for alert in alerts] == [alert["label"] for alert in shown] != []
    assert alerts[0].keys() == shown[0].keys()
    assert all(Path(alert[kind]).exists() for alert in alerts for kind in ("picture", "clip"))


def test_the_adapt_and_export_example(as_in_the_manual, monkeypatch):
    run_example(monkeypatch, "adapt_and_export.py", "day", "night", "runs/night")
    assert Path("runs/night/triton/unite/config.pbtxt").exists()


def test_the_published_benchmarks_example(as_in_the_manual, domains, monkeypatch, capsys):
    for domain, split in (("hmdb", "source"), ("ucf", "test")):
        shutil.copytree(domains / split, Path("data", domain))
        rows = [f"{n}\t{label}\t{name}/{n}.mp4\n" for label, name in ((7, "left"), (11, "right")) for n in range(6)]
        for name in ("train.txt", "test.txt"):
            Path("data", domain, name).write_text("".join(rows))
    run_example(monkeypatch, "published/run.py", "ucf-hmdb", "data", "--preset", "cpu")
    rows = capsys.readouterr().out.splitlines()
    assert [row[:24].strip() for row in rows] == ["", "hmdb to ucf", "ucf to hmdb", "mean"]
    assert "riding bike" in Path("runs/published/ucf-hmdb/hmdb-ucf/model/manifest.json").read_text()
    counts = {path.stem: len(path.read_text().splitlines()) for path in ROOT.glob("examples/published/*.txt")}
    assert counts == {"daily-da": 8, "sports-da": 23, "ucf-hmdb": 12}
