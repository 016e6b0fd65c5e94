"""Times clicks on the Extract page in Chromium, with 10 documents and with 10,000, and during the extraction.

python -m benchmarks.extract_page [DOCUMENTS]
"""

import json
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.click_times import Stopwatch, print_table
from tests.browser.fixtures import launch_chromium, open_loopback_page, run_app
from tests.support.mock_model_server import MockModelServer, MockReply
from turnscope.extraction.results import ExtractionResults
from turnscope.storage.records import Run, generate_id
from turnscope.storage.store import Store

REPEAT_COUNT = 5
FILLER_TEXT = "Thanks for the call about the spring order, and for sending the samples so quickly. " * 3


def build_reply(request):
    name = request.messages[-1]["content"].partition(".")[0]
    return MockReply([json.dumps({"name": name, "company": "Elsewhere" if name.endswith("1") else "Bluefern"})])


def fill_pending_documents(store):
    """Give each waiting document a copy of a finished run. `benchmarks.commands` times the extraction itself."""
    (job,) = store.list_jobs("extract")
    results = ExtractionResults(store, job.id)
    finished_rows = results.rows.get_by_indexes(range(10))
    for row in results.rows.get_by_indexes(results.flags.find_indexes("waiting")):
        store.save_run(Run(**dict(finished_rows[row.index % 10].run) | {"id": generate_id(), "key": row.document.id}))
    store.save_job(job.model_copy(update={"status": "ok"}), with_data=False)
    ExtractionResults(store, job.id)  # saves the progress checkpoint, as the job would have


def iter_clicks(page, repeat_index):
    """Yield each click as (name, action, expected element)."""

    def find_button(name):
        return page.locator("button:visible").filter(has_text=name).first

    def find_first_row(text):
        return page.locator("tbody tr:first-child", has_text=text)

    def correct_cell():
        page.keyboard.press("Enter")
        page.keyboard.type(f"Name {repeat_index}")
        page.keyboard.press("Enter")

    def search_texts(text):
        page.get_by_placeholder("Search texts").fill(text)
        page.get_by_placeholder("Search texts").press("Enter")

    person_name, panel = f"Person {repeat_index + 2}", page.locator(".st-key-extract-panel")
    yield (
        "Select a cell",
        page.locator("td").get_by_text(person_name, exact=True).click,
        page.locator("mark", has_text=person_name),
    )
    yield "Correct it", correct_cell, find_button("Undo corrections")
    yield "Undo that", find_button("Undo corrections").click, page.locator("mark", has_text=person_name)
    yield "Show the raw reply", panel.get_by_role("tab", name="Raw reply").click, panel.get_by_text("Parsed value")
    yield "Show the source", panel.get_by_role("tab", name="Source").click, page.locator("mark")
    yield "Filter", find_button("to check").click, find_first_row("Person 1")
    clear_button = page.locator(".st-key-extract-show").get_by_role("button", name="Clear")
    yield "Clear the filter", clear_button.click, find_first_row("Person 0")
    yield "Search", lambda: search_texts("person 7"), find_first_row("Person 7")
    yield "Clear the search", lambda: search_texts(""), find_first_row("Person 0")
    yield "Open the downloads", find_button("Download").click, find_button("Parquet")


def start_extraction(page, stopwatch, document_count):
    csv_text = "id,text\n" + "".join(
        f'{index},"Person {index}. {FILLER_TEXT} Bluefern"\n' for index in range(document_count)
    )
    csv_file = {"name": "notes.csv", "mimeType": "text/csv", "buffer": csv_text.encode()}
    page.locator("input[type=file]").first.set_input_files(csv_file)
    page.get_by_role("combobox", name="Text column").click()
    page.get_by_role("option", name="text").click()
    stopwatch.wait_until_idle()
    page.get_by_role("button", name="Extract").click()
    page.locator("tbody tr:nth-child(10)", has_text="complete").wait_for()
    if document_count > 1_000:
        for repeat_index in range(REPEAT_COUNT):
            click_name, action, expected_element = next(iter_clicks(page, repeat_index))
            stopwatch.time_click(f"{click_name}, while the job runs", action, expected_element, is_job_active=True)
            stopwatch.wait_until_idle()
        page.get_by_role("button", name="Stop").click()
    page.get_by_role("button", name="Stop").wait_for(state="hidden")


def measure_clicks(browser, server, document_count):
    with tempfile.TemporaryDirectory() as data_directory:
        Path(data_directory, "config.toml").write_text(server.format_config())
        with run_app(data_directory) as app, open_loopback_page(browser) as page:
            stopwatch = Stopwatch(page)
            page.goto(f"{app.url}/extract?model=lab:m")
            start_extraction(page, stopwatch, document_count)
            fill_pending_documents(Store(Path(data_directory)))
            server.requests.clear()
            for repeat_index in range(REPEAT_COUNT):
                page.goto(f"{app.url}/extract?model=lab:m")  # a new session, with no cached job results
                page.get_by_role("button", name="Recent").click()
                (recent_button := page.get_by_role("button", name=f"{document_count:,} documents")).wait_for()
                stopwatch.wait_until_idle()
                stopwatch.time_click(
                    "Open the table", recent_button.click, page.get_by_text(f"{document_count:,} complete")
                )
                for click_name, action, expected_element in iter_clicks(page, repeat_index):
                    stopwatch.time_click(click_name, action, expected_element)
    return stopwatch.get_medians()


def main(document_count):
    with closing(MockModelServer()) as server, launch_chromium() as browser:
        server.respond = build_reply
        print_table(
            measure_clicks(browser, server, 10),
            measure_clicks(browser, server, document_count),
            ["10 rows", f"{document_count:,} rows"],
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
