from dataclasses import replace

import pytest

from components.extract import document_panel
from tests.pages.extract.page_actions import (
    click_button,
    click_menu_buttons,
    get_component_data,
    get_page_text,
    get_query_param,
    get_table_rows,
    wait_for_results,
)
from tests.support.mock_model_server import MockReply
from tests.support.polling import wait_until
from turnscope.extraction.documents import Document
from turnscope.recordings import file_format


def test_totals_are_shown_and_only_failures_are_retried(open_extraction, workspace, server):
    app = open_extraction("Ada", "Fail", "Nothing", "")
    assert all(
        total_label in get_page_text(app) for total_label in ("4 documents", "1 complete", "2 empty", "1 failed")
    )
    server.enqueue_replies('{"name": "Fail"}')
    click_button(app, "Retry 1 failure")
    assert wait_for_results(workspace, app).progress.counts["complete"] == 2
    assert len(server.requests) == 4


def test_a_stopped_extraction_resumes_without_repeating_finished_documents(app, workspace, server):
    server.enqueue_replies('{"name": "Ada"}', *[MockReply("{", hang=True)] * 2)
    click_button(app, "Extract 3 samples")
    wait_until(lambda: len(server.requests) == 3 and len(workspace.worker.list_active_runs()) == 2)
    click_button(app, "Stop")
    click_button(app, "Resume 2")
    assert wait_for_results(workspace, app).progress.counts["complete"] == 3
    assert len(server.requests) == 5


def test_unsupported_values_are_marked_and_filtered(open_extraction):
    app = open_extraction("Ada", "Invent a name")
    click_button(app, ":orange[:material/warning: 1 to check")
    (row,) = get_component_data(app, "label", "Results")["rows"]
    assert (row[2]["text"], row[2]["flags"]) == ("Zed", ["unsupported"])


def test_the_table_is_paged_and_a_link_to_a_run_finds_its_page(open_extraction, workspace, open_page):
    app = open_extraction(*(f"Name{index}" for index in range(30)))
    assert len(get_table_rows(app)) == 25
    run = wait_for_results(workspace, app).rows["27"].run
    app = open_page("extract", job=run.job, run=run.id)
    assert (get_table_rows(app)[0][0], get_component_data(app, "segments")["segments"][0][0]) == ("25", "Name27")
    app.text_input(key="extract-find").set_value("name3").run()
    assert [row[0] for row in get_table_rows(app)] == ["3"]


@pytest.mark.parametrize(
    "query_params", [{"page": "-3"}, {"page": "9" * 5000, "show": "x"}, {"doc": "x", "cell": "/x/0"}]
)
def test_invalid_query_params_still_show_the_table(open_extraction, query_params):
    app = open_extraction("Ada")
    app.query_params.update(query_params)
    assert get_table_rows(app.run())[0][2] == "Ada"


def test_a_span_at_a_large_offset_is_shown_in_full(open_extraction, workspace):
    row = wait_for_results(workspace, open_extraction("Ada")).rows["0"]
    text = "🎉" * 50_000 + "林晓舟" + "。" * 50_000
    row.result.spans = {"/name": (50_000, 50_003)}
    segments = list(document_panel.split_source_text(replace(row, document=Document("0", text, "")), "/name"))
    assert [style for _, style in segments] == ["omission", "", "selected", "", "omission"]
    assert segments[2][0] == "林晓舟"


def test_a_recording_is_shown_with_no_model_and_runs_nothing(open_extraction, workspace, server, open_page):
    job = file_format.import_recording(
        workspace.store, file_format.export_recording(workspace, get_query_param(open_extraction("Ada"), "job"))
    )
    app = open_page("extract", job=job.id, model="missing:m")
    assert get_table_rows(app)[0][2] == "Ada" and "Recording" in get_page_text(app)
    assert len(server.requests) == 1


def test_deleting_an_extraction_opens_the_start_screen(open_extraction, workspace):
    app = open_extraction("Ada")
    click_menu_buttons(app, "more", "Delete")
    app.session_state["extract-more"] = True
    click_button(app, "Delete for good")
    assert not workspace.store.list_jobs("extract") and not get_query_param(app, "job")
    assert get_table_rows(app, "Documents read")
