import json

import pytest

from components.extract.examples import EXAMPLES
from components.markdown.escaping import escape_markdown
from tests.pages.extract.page_actions import (
    PERSON_SCHEMA_SOURCE,
    click_button,
    click_menu_buttons,
    get_page_text,
    get_query_param,
    get_table_rows,
    paste_schema,
    select_schema_view,
    upload_files,
    wait_for_results,
)
from tests.support.app_actions import navigate_to_url
from tests.support.mock_model_server import MockReply, build_error_response


def test_the_start_screen_extracts_the_samples_with_one_click(app, workspace, server):
    assert not server.requests
    click_button(app, "Extract 3 samples")
    assert wait_for_results(workspace, app).progress.counts["complete"] == 3
    assert get_table_rows(app)[0][:3] == ["sample 1", "complete", "Please"]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_every_example_runs_and_shows_its_notice(app, workspace, server, example):
    answers_by_example = {
        "descriptions": {"city": "Leeds", "other_city": "Porto", "name": "Sam"},
        "review": {"product": "kettle", "sentiment": "mixed", "pros": [], "cons": [], "summary": "Fine."},
        "jokes": {"jokes": [{"setup": "Why", "punchline": "So"}]},
        "union": {"answer": {"reply": "Hello"}},
        "many": {"items": [{"name": "Ida"}, {"name": "Kofi"}]},
    }
    answer_json = json.dumps(answers_by_example.get(example.name, {"name": "Mara"}))
    truncated_reply = MockReply('{"number": "004', finish_reason="length")
    server.respond = lambda request: truncated_reply if example.name == "cut-off" else MockReply(answer_json)
    app.button_group(key="example-pills").set_value(example.name).run()
    states = {row.state for row in wait_for_results(workspace, app).rows.values()}
    assert states == {"failed" if example.name == "cut-off" else "complete"}
    assert escape_markdown(example.notice) in app.info[0].value
    if example.name == "cut-off":
        assert (app.code[0].value, get_table_rows(app)[0][2]) == (truncated_reply.text, "unknown")
        assert "**Parsed value:** none" in get_page_text(app)
    if example.name == "three-methods":
        response_formats = {request.body.get("response_format", {}).get("type", "tool") for request in server.requests}
        assert response_formats == {"json_schema", "tool", "json_object"}


def test_files_are_previewed_and_an_unreadable_file_is_reported_before_any_request(app, server):
    upload_files(app, notes_csv="id,note\n007,林晓舟 来了\n".encode("utf-8-sig"), scan_pdf=b"not a PDF")
    app.selectbox(key="extract-column").set_value("note").run()
    assert get_table_rows(app, "Documents read")[0] == ["007", "林晓舟 来了"]
    assert "scan.pdf" in app.warning[0].value
    assert not server.requests


def test_an_error_loses_neither_uploads_nor_the_schema(app, workspace, server):
    upload_files(app, a_txt=b"Ada is here")
    app.text_area(key="extract-pasted").set_value("Bo\n\nCy").run()
    app.button_group(key="extract-split").set_value("One per paragraph").run()
    paste_schema(app, "class Broken(")
    click_button(app, "Extract 3 documents")
    assert "schema is invalid" in get_page_text(app) and not server.requests
    select_schema_view(app, "Four forms")
    select_schema_view(app, "Code")
    assert app.text_area(key="extract-schema-code").value == "class Broken("
    paste_schema(app, PERSON_SCHEMA_SOURCE)
    click_button(app, "Extract 3 documents")
    assert list(wait_for_results(workspace, app).rows) == ["a.txt", "pasted 1", "pasted 2"]


@pytest.mark.usefixtures("unexpiring_idempotency_keys")
def test_a_second_click_opens_the_running_extraction_and_starts_no_other(app, workspace, server):
    server.respond = lambda request: MockReply("{", hang=True)
    for _ in range(2):
        click_button(navigate_to_url(app, job=None), "Extract 3 samples")
    assert [job.id for job in workspace.store.list_jobs("extract")] == [get_query_param(app, "job")]


@pytest.mark.usefixtures("unexpiring_idempotency_keys")
def test_a_double_submission_sends_each_document_once_even_if_the_job_has_finished(app, workspace, server):
    for _ in range(2):
        click_button(navigate_to_url(app, job=None), "Extract 3 samples")
        wait_for_results(workspace, app)
    assert len(workspace.store.list_jobs("extract")) == 1
    assert len(server.requests) == 3


@pytest.mark.usefixtures("unexpiring_idempotency_keys")
def test_a_double_submission_of_rerun_starts_one_job(open_extraction, workspace, server):
    app = open_extraction("Ada")
    original_job_id = get_query_param(app, "job")
    for _ in range(2):
        click_menu_buttons(navigate_to_url(app, job=original_job_id), "rerun", "Rerun 1 document")
        wait_for_results(workspace, app)
    assert len(workspace.store.list_jobs("extract")) == 2
    assert len(server.requests) == 2


@pytest.mark.usefixtures("unexpiring_idempotency_keys")
def test_the_same_extraction_can_be_repeated_after_new(app, workspace):
    for _ in range(2):
        click_button(app, "Extract 3 samples")
        wait_for_results(workspace, app)
        click_button(app, "New")
    assert len(workspace.store.list_jobs("extract")) == 2


def test_reused_documents_can_be_removed_from_the_draft(open_extraction):
    app = open_extraction("Ada")
    click_menu_buttons(app, "rerun", "Change the schema")
    assert get_table_rows(app, "Documents read") == [["0", "Ada"]]
    click_button(app, "Remove the 1 of the previous extraction")
    assert get_table_rows(app, "Documents read")[0][0] == "sample 1"


def test_new_button_clears_the_documents_of_a_trial(app, workspace):
    app.text_area(key="extract-pasted").set_value("\n".join("abcdefghijkl")).run()
    app.button_group(key="extract-split").set_value("One per line").run()
    for button_label in ("Try the first 5", "Extract the other 7"):
        click_button(app, button_label)
        wait_for_results(workspace, app)
    click_button(app, "New")
    upload_files(app, a_txt=b"Ada")
    assert get_table_rows(app, "Documents read") == [["a.txt", "Ada"]]
    click_menu_buttons(app, "recent:0", "Contact from pasted text")
    assert len(get_table_rows(app)) == 12


def test_a_trial_resumes_without_repeating_requests(app, workspace, server):
    app.text_area(key="extract-pasted").set_value("\n".join("abcdefghijkl")).run()
    app.button_group(key="extract-split").set_value("One per line").run()
    server.enqueue_replies(build_error_response(400, "No good."))
    for button_label, expected_finished_count, expected_request_count in (
        ("Try the first 5", 5, 5),
        ("Retry 1 failure", 5, 6),
        ("Extract the other 7", 12, 13),
    ):
        click_button(app, button_label)
        assert (wait_for_results(workspace, app).progress.finished_count, len(server.requests)) == (
            expected_finished_count,
            expected_request_count,
        )
