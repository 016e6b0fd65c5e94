"""Static and streaming Markdown rendering in a real browser."""

import shutil
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.browser.fixtures import ROOT, build_streamlit_command, open_loopback_page, run_app
from tests.support.polling import wait_until

VERBATIM_SAMPLES = [
    "$5-$10 and $HOME/$USER",
    "a -> b <- c <-> d -- e >= f <= g ~= h",
    "--",
    ":red[x] :material/home: :smile: :+1: :streamlit: :help[x] a:b{c} 12:100:30",
    "::note and ~one~ and [^1] &amp; &#65;",
    '<b>bold</b> <img src="http://pictures.test/a.png"> <!-- hidden -->',
    "see https://a.test/x_y_z?a=1&b=2 or www.a.test/x_y or a_b@c.test",
    "[1]: http://a.test",
    "two\nlines",
]
RICH_MARKDOWN = r"""# Title
**bold** $x^2$ \(y\) `:material/home:` `a -> b` ![cat](http://pictures.test/cat.png) :smile:
\[
a
=
b
\]

| h | i |
|---|--:|
| `a\|b` | $z$ |

这是**“重点”。**然后**再**说

3. three
2. two

- [x] done

```python
print(":material/home:")
```
"""


@pytest.fixture(scope="module")
def app(chromium, tmp_path_factory):
    directory = tmp_path_factory.mktemp("rendering")
    (directory / ".streamlit").mkdir()
    shutil.copy(ROOT / ".streamlit/config.toml", directory / ".streamlit")
    with run_app(
        directory, command=build_streamlit_command(ROOT / "tests/app/streaming_test_page.py"), cwd=directory
    ) as app:
        yield app


@pytest.fixture(scope="module")
def open_page(app, chromium):
    with open_loopback_page(chromium) as page:

        def open_page(**query):
            page.goto(f"{app.url}/?{urlencode(query)}")
            return page

        yield open_page


def test_non_markdown_syntax_is_displayed_verbatim(open_page):
    page = open_page(text="\n\n".join([*VERBATIM_SAMPLES, "$x$ `:code:`"]))
    expect(page.locator(".katex")).to_have_count(1)
    wait_until(lambda: page.locator(".st-key-static p").all_inner_texts()[:-1] == VERBATIM_SAMPLES)


def test_escaped_text_is_displayed_verbatim_in_a_label_and_an_error(open_page):
    text = "\n".join(["# 1. **a** `b` $x$ ![c](http://pictures.test/c.png) \\", "- d", "2. e", *VERBATIM_SAMPLES])
    page = open_page(literal=text)
    expect(page.get_by_test_id("stAlert")).to_be_visible()
    wait_until(lambda: page.get_by_test_id("stAlert").locator("p").inner_text() == text)
    wait_until(lambda: page.get_by_test_id("stCheckbox").inner_text() == text)


def test_markdown_renders_and_fetches_nothing(open_page):
    rendered_container = open_page(text=RICH_MARKDOWN).locator(".st-key-static")
    expect(rendered_container.locator(".katex annotation")).to_have_text(["x^2", "y", "a = b", "z"])
    expect(rendered_container.locator(".katex-display")).to_have_count(1)
    expect(rendered_container.locator("pre")).to_have_text('print(":material/home:")')
    expect(rendered_container.locator("td code")).to_have_text("a|b")
    expect(rendered_container.get_by_role("link", name="cat")).to_have_attribute("href", "http://pictures.test/cat.png")
    expect(rendered_container.get_by_role("checkbox")).to_be_checked()
    expect(rendered_container.locator("strong")).to_have_text(["bold", "“重点”。", "再"])
    expect(rendered_container.locator("img")).to_have_count(0)
    expect(rendered_container).to_contain_text(":material/home: a -> b !cat :smile:")
    assert rendered_container.locator("ol").evaluate_all("lists => lists.map(list => list.start)") == [3, 2]


def test_a_streamed_table_ends_as_one_table(open_page):
    page = open_page(shape="table", tokens=800, compare=1)
    page.get_by_role("button", name="Start").click()
    expect(page.locator(".st-key-static")).to_contain_text("FINIS")
    expect(page.locator(".st-key-live-0 table")).to_have_count(1)
    wait_until(lambda: page.locator(".st-key-live-0").inner_html() == page.locator(".st-key-static").inner_html())


def test_a_click_ends_the_loop_before_the_first_token(open_page):
    page = open_page(shape="markdown", delay=600)
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_text("Watching")).to_be_visible()
    expect(page.get_by_test_id("stStatusWidget")).to_be_hidden()
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_text("Stopped after the loop ended")).to_be_visible()


def test_rerun_during_streaming_duplicates_no_row(open_page):
    page = open_page(shape="table", tokens=100_000)
    page.get_by_role("button", name="Start").click()
    expect(page.locator("td:first-child").nth(90)).to_be_visible()
    page.get_by_role("button", name="Rerun").click()
    expect(page.locator("table").first).to_contain_text("Person 90")
    expect(page.locator("table").nth(1)).to_be_visible()
    row_numbers = page.locator("td:first-child").all_text_contents()[:-1]
    assert row_numbers == [str(number + 1) for number in range(len(row_numbers))]
