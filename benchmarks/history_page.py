"""Times clicks on the History page in Chromium, with ten runs and with 50,000: `python -m benchmarks.history_page`."""

import random
import tempfile
import time
from pathlib import Path

from langchain_core.messages import HumanMessage

from benchmarks.click_times import Stopwatch, print_table
from tests.browser.fixtures import launch_chromium, open_loopback_page, run_app
from turnscope.models.model_step import Attempt, Chunk, ModelStep, Usage
from turnscope.storage.records import Job, Run
from turnscope.storage.store import Store

RUN_COUNTS = (10, 50_000)
RUNS_PER_JOB = 100
REPEAT_COUNT = 5
VOCABULARY = "the model gave a short answer about weather trains prices and people in town 今天 天气 很好"


def add_run(store, index, job_id=None):
    """Save a run with a 20-word question and a 100-word reply."""
    random_generator = random.Random(index)
    question, reply = (" ".join(random_generator.choices(VOCABULARY.split(), k=word_count)) for word_count in (20, 100))
    question, model = f"case{index}. {question}", f"lab:model-{index % 5}"
    step = ModelStep(model=model, provider_kind="compatible", status="ok", finished=time.time(), cost=0.001)
    step.messages, step.chunks = [HumanMessage(question)], [Chunk(0.1, "text", reply)]
    step.body = {"model": model, "messages": [{"role": "user", "content": question}]}
    step.attempts = [Attempt(http_status=200, raw_response=reply)]
    step.usage = Usage(input_tokens=25, output_tokens=110)
    run = Run(kind="compare", job=job_id, title=question[:60], model=model, status="ok", steps=[step])
    store.save_run(run.model_copy(update={"messages": [*step.messages, step.reply]}))


def seed_store(store, run_count):
    """Store `run_count` runs by copying one job's rows in SQL, which is ten times faster than saving each run."""
    store.save_job(job := Job(kind="compare"))
    for index in range(min(run_count, RUNS_PER_JOB)):
        add_run(store, index, job.id)
    column_expressions = {
        "id": "id || :copy",
        "job": "job || :copy",
        "run": "run || :copy",
        "created": "created - :copy",
    }
    row_filters = {"jobs": "id = :job", "runs": "job = :job", "steps": "run IN (SELECT id FROM runs WHERE job = :job)"}
    copy_parameters = [{"job": job.id, "copy": copy_index} for copy_index in range(1, run_count // RUNS_PER_JOB)]
    with store.database.write_transaction() as connection:
        for table_name, row_filter in row_filters.items():
            columns = [
                column_expressions.get(column["name"], column["name"])
                for column in connection.execute(f"PRAGMA table_info({table_name})")
            ]
            connection.executemany(
                f"INSERT INTO {table_name} SELECT {', '.join(columns)} FROM {table_name} WHERE {row_filter}",
                copy_parameters,
            )
        text_query = "SELECT text FROM run_search_text AS first WHERE first.run = substr(run_search_text.run, 1, ?)"
        connection.execute(f"UPDATE run_search_text SET text = ({text_query})", [len(job.id)])
    store.database.compact()


def time_clicks(page, stopwatch, unique_word):
    """Time each click. Only the newest run contains `unique_word`, and it is the one that is deleted."""
    run_list, search_input = page.locator(".st-key-history-runs"), page.get_by_placeholder("Search questions")
    first_row, last_row = run_list.locator("button", has_text=unique_word), run_list.locator("button:visible").nth(9)
    history_link = page.get_by_test_id("stTopNavLink").filter(has_text="History")

    def search_runs(text):
        search_input.fill(text)
        search_input.press("Enter")

    page.get_by_text("Add provider").wait_for()
    stopwatch.wait_until_idle()
    stopwatch.time_click("Open the page", history_link.click, first_row)
    stopwatch.time_click("Inspect a run", first_row.click, page.get_by_role("dialog"))
    stopwatch.time_click("Close the inspector", lambda: page.keyboard.press("Escape"), first_row)
    stopwatch.time_click("Search: a word in one run", lambda: search_runs(unique_word), first_row)
    stopwatch.time_click("Search: a word in every run", lambda: search_runs("天气"), last_row)
    stopwatch.time_click("Clear the search", lambda: search_runs(""), last_row)
    stopwatch.time_click("Select a run", run_list.locator("label").first.click, first_row)
    page.get_by_role("button", name="Delete").click()
    confirm_button = page.get_by_role("button", name="Delete 1 run")
    stopwatch.time_click("Ask to delete it", page.get_by_role("menuitem", name="selected").click, confirm_button)
    stopwatch.time_click("Delete it", confirm_button.click, page.get_by_text("Deleted 1 run"))
    if (next_button := page.get_by_role("button", name="Next page")).count():
        stopwatch.time_click("Turn the page", next_button.click, last_row)
    search_input.scroll_into_view_if_needed()  # scrolling later would close the list
    stopwatch.wait_until_idle()
    page.locator(".st-key-status input").click()
    stopwatch.time_click("Filter by status", page.get_by_role("option", name="OK").click, last_row)


def measure_clicks(browser, run_count):
    with tempfile.TemporaryDirectory() as data_directory:
        seed_store(store := Store(Path(data_directory)), run_count)
        with run_app(data_directory) as app, open_loopback_page(browser) as page:
            stopwatch = Stopwatch(page)
            for index in range(run_count, run_count + REPEAT_COUNT):
                add_run(store, index)
                page.goto(f"{app.url}/models")  # a new session, with no cached search result
                time_clicks(page, stopwatch, f"case{index}")
    return stopwatch.get_medians()


if __name__ == "__main__":
    with launch_chromium() as chromium:
        print_table(
            *(measure_clicks(chromium, run_count) for run_count in RUN_COUNTS),
            [f"{run_count:,} runs" for run_count in RUN_COUNTS],
        )
