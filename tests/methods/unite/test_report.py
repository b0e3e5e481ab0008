"""Real runs' reports, in a browser."""

import base64
import io
import json
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

import footage
import tiny
from browser import cut_off, on_paper
from unite_sdk import Adapter, Run
from unite_sdk.datasets.labels import write_labels
from unite_sdk.methods.unite import adapter
from unite_sdk.methods.unite.report.pictures import contact_sheet
from unite_sdk.video.encode import write_video
from unite_sdk.video.identity import Video

HOSTILE = ["<img src=x onerror=alert(1)>", "W" * 80, "a worker reaches over the guard of the running press", "a\u202eb"]
CLASSES = [*HOSTILE, *(f"action_{number:02}" for number in range(47))]


def quick_run(**arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(adapter, "export_model", lambda *_, **__: None)  # the weights run without a graph
        return Adapter(quick=True, device="cpu", **arguments).fit().path.resolve()


@pytest.fixture(scope="module")
def crowded(tmp_path_factory, tiny_clip):
    """A quick run on 51 classes, three cameras, and test videos of which some are in the target or the source."""
    root = tmp_path_factory.mktemp("crowded")
    rng = np.random.default_rng(0)

    def film(path):
        write_video(root / path, footage.sliding_square(rng.random() < 0.5, rng, dark=True)[::3, :32])

    for name in CLASSES:
        film(f"source/{name}/0.mp4")
    for name in CLASSES[:20]:
        film(f"test/{name}/0.mp4")
    for number in range(10):
        film(f"target/{['gate', 'M' * 60][number % 2]}/{number}.mp4")
    for name in ("target/dead/empty.mp4", f"test/{CLASSES[0]}/cut.mp4"):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).touch()
    shutil.copy(root / "target/gate/0.mp4", root / f"test/{CLASSES[1]}/1.mp4")
    shutil.copy(root / f"source/{CLASSES[2]}/0.mp4", root / f"test/{CLASSES[2]}/1.mp4")
    settings = tiny.settings(tiny_clip) | {"views": {"clips": 1, "crops": 1, "scored": 1}}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        return quick_run(source="source", target="target", out="run", eval="test", settings=settings)


@pytest.fixture(scope="module")
def misled(tmp_path_factory, finished_run, domains, tiny_clip):
    """From a good model, with labels that call each direction by the other's name."""
    root = tmp_path_factory.mktemp("misled")
    swapped = {Video(path): "left" if "right" in path.name else "right" for path in domains.glob("target/*")}
    write_labels(root / "labels.csv", swapped)
    inputs = {"start_from": finished_run, "labels": root / "labels.csv", "eval": domains / "test"}
    return quick_run(out=root / "run", settings=tiny.settings(tiny_clip) | {"labels_weight": 100}, **inputs)


@pytest.mark.parametrize("run", ["finished_run", "crowded", "misled"])
def test_every_cell_is_visible_on_a_phone_and_on_paper(request, page, run):
    page.goto((request.getfixturevalue(run) / "report.html").as_uri())
    assert page.locator("td:visible").count() == page.locator("td").count() > 30
    assert cut_off(page) == []
    on_paper(page)
    assert cut_off(page) == []


def test_the_check_sees_a_table_of_the_report_that_does_not_wrap(crowded, page):
    page.goto((crowded / "report.html").as_uri())
    page.add_style_tag(content="#classes th { white-space: nowrap }")
    on_paper(page)
    assert "Taken for: off the page" in cut_off(page)


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="no pdftotext")
def test_the_printed_pages_have_every_class_and_column(crowded, page):
    page.goto((crowded / "report.html").as_uri())
    pdf = page.pdf(prefer_css_page_size=True)
    text = subprocess.run(["pdftotext", "-raw", "-", "-"], input=pdf, capture_output=True, check=True).stdout.decode()
    printed = "".join(text.split())
    cells = page.locator("th, td").all_inner_texts()
    assert [cell for cell in cells if "".join(cell.split()) not in printed] == []


def test_a_crowded_report_names_what_is_wrong(crowded, page):
    root, report = crowded.parent, Run(crowded).report
    page.goto((crowded / "report.html").as_uri())
    assert page.inner_text("body").startswith("The model is not measurably better than always answering")
    assert page.locator("img[src=x]").count() == 0
    assert "a\\u202eb" in page.inner_text("#classes")
    assert page.locator("#classes tbody th").first.inner_text() in page.inner_text("#cautions li")
    assert page.inner_text("#untested").count("action_") == 31
    assert '"dead" (mostly unreadable)' in page.inner_text("#cautions")
    assert page.locator("#unreadable li").all_inner_texts() == [
        f"{root}/target/dead/empty.mp4: the file is empty",
        f"{root}/test/{CLASSES[0]}/cut.mp4: the file is empty",
    ]
    assert page.locator("#groups tbody td:nth-child(2)").all_inner_texts() == ["20", "1", "1"]
    assert (report["scores"]["videos"], report["evaluation"]["videos"]) == (20, 22)
    assert list(report["scores"]["yardsticks"]) == ["source_only", "zero_shot", "commonest"]
    assert str(root / "target") in page.inner_text("#about")


def test_a_model_that_got_worse_is_said_to_in_red(misled, page):
    page.goto((misled / "report.html").as_uri())
    assert page.inner_text("body").startswith("Adapting made the model worse.")
    assert "Keep the earlier model in service." in page.inner_text("header")
    assert page.locator("header code").first.inner_text() == f"unite label {misled}"
    assert page.locator("h1").evaluate("line => getComputedStyle(line).color") == "rgb(179, 38, 30)"


def test_a_dark_clip_is_shown_whole_and_bright(tmp_path):
    path = footage.encode(tmp_path / "dark.avi", footage.numbered_frames(17) // 12, "mpeg4")
    picture = base64.b64decode(contact_sheet(Video(path)).partition(",")[2])
    frames = [frame for row in np.vsplit(np.array(Image.open(io.BytesIO(picture))), 2) for frame in np.hsplit(row, 2)]
    assert footage.numbers_in(np.stack(frames)) == [2, 6, 10, 14]  # no bar was above 21 of 255


def test_the_command_and_the_page_give_one_conclusion(finished_run, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((finished_run / "report.html").as_uri())
    conclusion = json.loads((finished_run / "report.json").read_text())["conclusion"]
    assert "100.0% of 12 videos" in conclusion["evidence"]
    assert page.inner_text("body").startswith(conclusion["headline"])
    assert "\n".join(list(conclusion.values())[1:]) in (finished_run.parent / "stdout").read_text()
    assert page.locator("#curves svg").nth(1).locator("text").all_text_contents()[-3:] == ["0", "step", "40"]
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth > 0).length") == 10
    assert len([request for request in requests if not request.startswith("data:")]) == 1


def test_captions_are_what_predict_answers(finished_run, page, unite):
    page.goto((finished_run / "report.html").as_uri())
    paths, answers = (page.locator(f"#clips {part}").all_inner_texts() for part in ("figcaption", ".answer"))
    assert len(paths) == 6
    captions = [f"{path}: {answer}" for path, answer in zip(paths, answers, strict=True)]
    assert unite("predict", finished_run, *paths, "--device", "cpu")[1].splitlines() == captions
