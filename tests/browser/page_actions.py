"""Actions on any page in the browser."""

from playwright.sync_api import expect


def wait_until_idle(page):
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
