"""Bars and headers take at most a quarter of a 1280×720 screen, also in the presenter view."""

import pytest
from playwright.sync_api import expect

from components import recordings
from tests.browser.examples import PAGE_PATHS
from turnscope.recordings import file_format
from turnscope.workspaces.workspace import Workspace

MAX_BAR_PIXELS = 720 / 4
# The last bar above each page's content.
LAST_BAR_SELECTORS = {
    "chat": '[class*="st-key-example-notice"] summary',
    "tools": ".st-key-session-bar",
    "extract": ".st-key-table-filters",
    "compare": ".st-key-view-bar",
}
BARS_FIT_SCRIPT = """([selector, maxPixels]) => {
    const bottomBarHeight = document.querySelector("[data-testid=stBottom]")?.getBoundingClientRect().height ?? 0;
    return document.querySelector(selector)?.getBoundingClientRect().bottom + bottomBarHeight <= maxPixels;
}"""


def assert_bars_fit(page, selector):
    page.wait_for_selector(selector)
    page.wait_for_selector('[data-test-script-state="notRunning"]')
    expect(page.get_by_test_id("stSkeleton").filter(visible=True)).to_have_count(0)
    page.wait_for_function(BARS_FIT_SCRIPT, arg=[selector, MAX_BAR_PIXELS])


@pytest.mark.parametrize(
    ("page_name", "query"), [("chat", ""), ("tools", "&present=1"), ("extract", "&present=1"), ("compare", "")]
)
@pytest.mark.slow_for("chat", "extract", "compare")
def test_bars_above_a_recording_fit_in_a_quarter_of_the_screen(page, app, page_name, query):
    store = Workspace(app.data_directory).store
    recording_bytes = recordings.read_bundled_recording(page_name, recordings.FEATURED_EXAMPLES[page_name])
    job = file_format.import_recording(store, recording_bytes)
    page.goto(f"{app.url}/{PAGE_PATHS[page_name]}?model=lab:m&job={job.id}{query}")
    assert_bars_fit(page, LAST_BAR_SELECTORS[page_name])
    if page_name == "tools":
        expect(page.locator(".st-key-model-input").get_by_test_id("stChatMessage").last).to_be_in_viewport()
        page.get_by_role("button", name="Inspect").first.click()
        assert_bars_fit(page, '.st-key-inspector [role="tablist"]')
