"""Runs a page's example to completion in the browser."""

from urllib.parse import parse_qs, urlsplit

from tests.support.polling import wait_until
from turnscope.status import ACTIVE_STATUSES
from turnscope.tool_loop.session_actions import get_pending_input

PAGE_PATHS = {"chat": "", "tools": "tools", "extract": "extract", "compare": "compare"}


def run_example(page, app, store, page_name, example_name, models):
    """Return the example's job and runs. A tool session is continued, and its calls are approved."""

    def get_finished_job():
        page.wait_for_timeout(100)
        job = store.get_job(parse_qs(urlsplit(page.url).query).get("job", [""])[0])
        runs = store.list_runs(job.id) if job else []
        return runs and all(record.status not in ACTIVE_STATUSES for record in [job, *runs]) and (job, runs)

    def click_and_wait(label):
        page.get_by_role("button", name=label).click()
        wait_until(lambda: store.list_runs(job.id)[-1].finished != runs[-1].finished)
        return wait_until(get_finished_job, timeout=600)

    page.goto(
        f"{app.url}/{PAGE_PATHS[page_name]}?example={example_name}" + "".join(f"&model={model}" for model in models)
    )
    if page_name in ("chat", "tools"):  # the other pages' examples already use temperature 0
        page.get_by_role("button", name="Settings").click()
        page.get_by_label("Temperature").fill("0")
        page.get_by_label("Temperature").press("Enter")
        page.keyboard.press("Escape")
    page.get_by_role("button", name="Run this example").click()
    job, runs = wait_until(get_finished_job, timeout=600)
    while page_name == "tools" and (runs[-1].status == "paused" or get_pending_input(store.get_run(runs[-1].id))):
        job, runs = click_and_wait("Approve" if get_pending_input(store.get_run(runs[-1].id)) else "Run Shortcut G")
    page.wait_for_selector('[data-test-script-state="notRunning"]')
    return job, [store.get_run(run.id) for run in runs]
