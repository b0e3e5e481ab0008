import pytest

from browser import cut_off, on_paper

TABLE = "<table><tr><td style='min-width: {}px'>walk</td><td>150</td></tr></table>"


@pytest.mark.parametrize(
    ("html", "faults"),
    [
        (TABLE.format(100) + "<p hidden>later</p><script>let unseen</script>", []),
        (TABLE.format(340), ["150: off the page"]),
        (f"<div style='width: 120px; overflow-x: auto'>{TABLE.format(100)}</div>", ["150: clipped"]),
        ("<style>td + td { display: none }</style>" + TABLE.format(100), ["150: hidden"]),
        ("<table style='table-layout: fixed; width: 20px'><td>150</table>", ["150: outside its cell"]),
        (
            "<p style='width: 2em; overflow: hidden; text-overflow: ellipsis'>swing_baseball",
            ["swing_baseball: clipped"],
        ),
        ("<p style='height: 1.3em; overflow: hidden'>one<br>two", ["two: clipped"]),
    ],
)
def test_text_that_cannot_be_read_is_found(page, html, faults):
    page.set_content("<!doctype html>" + html)
    assert cut_off(page) == faults


def test_paper_is_wider_than_a_phone_and_does_not_scroll(page):
    page.set_content(f"<!doctype html>{TABLE.format(500)}<p style='height: 1.3em; overflow: auto'>one<br>two")
    assert cut_off(page) == ["150: off the page"]
    on_paper(page)
    assert cut_off(page) == ["two: clipped"]
