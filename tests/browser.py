"""Chromium, and a check that a page shows all of its text."""

import shutil

import pytest

PHONE = {"width": 360, "height": 740}
LAPTOP = {"width": 1366, "height": 650}
A4 = {"width": 680, "height": 1009}  # inside margins of 15 mm

_CUT_OFF = """() => {
  const SLACK = 1;
  const isPaper = matchMedia("print").matches;
  const beyond = (box, from, to, start, end) => box[start] < from - SLACK || box[end] > to + SLACK;

  function fault(text) {
    const range = document.createRange();
    range.selectNodeContents(text);
    const lines = [...range.getClientRects()].filter((line) => line.width);
    const parent = text.parentElement;
    const cell = parent.closest("td, th");
    const strictly = { visibilityProperty: true, opacityProperty: true };
    if (!lines.length || !parent.checkVisibility(strictly)) {
      return cell?.closest("table").checkVisibility(strictly) ? "hidden" : null;
    }
    const across = (from, to) => lines.some((line) => beyond(line, from, to, "left", "right"));
    const down = (from, to) => lines.some((line) => beyond(line, from, to, "top", "bottom"));
    if (across(-scrollX, document.documentElement.clientWidth - scrollX)) return "off the page";
    for (let holder = parent; holder !== document.body; holder = holder.parentElement) {
      const { overflowX, overflowY } = getComputedStyle(holder);
      const box = holder.getBoundingClientRect();
      if (holder === cell && across(box.left, box.right)) return "outside its cell";
      if (overflowX !== "visible" && across(box.left, box.right)) return "clipped";
      const cutsDown = isPaper ? overflowY !== "visible" : ["hidden", "clip"].includes(overflowY);
      if (cutsDown && down(box.top, box.bottom)) return "clipped";
    }
    return null;
  }

  const faults = [];
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const words = texts.currentNode.data.trim();
    const reason = words && fault(texts.currentNode);
    if (reason) faults.push(`${words}: ${reason}`);
  }
  return faults;
}"""


@pytest.fixture(scope="session")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("no Chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A phone's, until `set_viewport_size` or `on_paper` says otherwise. An uncaught script error fails the test."""
    errors = []
    with browser.new_context(viewport=PHONE) as context:
        context.set_default_timeout(120_000)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error.message))
        yield page
    assert not errors


def on_paper(page):
    page.emulate_media(media="print")
    page.set_viewport_size(A4)


def cut_off(page):
    """Each text, in a table's cell or not, that cannot be read whole without scrolling sideways, and why."""
    return page.evaluate(_CUT_OFF)
