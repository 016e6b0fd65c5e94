import json

import pytest

from tests.support.mock_model_server import MockReply, build_error_response
from tests.support.polling import wait_until
from turnscope.errors import UserError
from turnscope.extraction import document_rows, jobs
from turnscope.extraction.config import ExtractionConfig
from turnscope.extraction.documents import Document
from turnscope.extraction.export_tables import build_export_tables
from turnscope.extraction.results import ExtractionResults
from turnscope.jobs.batch import MAX_CONSECUTIVE_FAILURES
from turnscope.recordings import file_format
from turnscope.storage.errors import StoreError

FIELD_SCHEMAS = {"name": {"type": "string"}, "age": {"type": "integer", "minimum": 0}}
EXTRACTION_CONFIG = ExtractionConfig(json_schema={"type": "object", "properties": FIELD_SCHEMAS})


def respond_by_last_word(request):
    word = request.messages[-1]["content"].split()[-1]
    special_replies = {
        "fail": build_error_response(400, "No"),
        "nothing": MockReply("{}"),
        "hang": MockReply("{", hang=True),
    }
    return special_replies.get(word) or MockReply(json.dumps({"name": word, "age": 99}))


def wait_for_results(workspace, job):
    wait_until(lambda: workspace.worker.get_job(job.id, with_data=False).status != "running")
    return ExtractionResults(workspace.store, job.id)


@pytest.fixture
def spec(workspace, server):
    server.respond = respond_by_last_word
    return workspace.resolve_model("lab:m", concurrency=1)


@pytest.fixture
def start_job(workspace, spec):
    def start_job(*texts, config=EXTRACTION_CONFIG):
        documents = [text if isinstance(text, Document) else Document(text, text, "") for text in texts]
        return jobs.start_extraction(workspace, jobs.create_job(config, documents, spec), spec)

    return start_job


def get_row_states(results):
    return [row.state for row in results.rows.values()]


def test_every_document_has_one_state_and_totals_are_consistent(workspace, start_job):
    scanned_document, partly_scanned_document = (
        Document("scan", "", "", "It is a scan."),
        Document("partial-scan", "Bo", "", "A page is a scan."),
    )
    results = wait_for_results(
        workspace, start_job("Ada", partly_scanned_document, "nothing", "", "fail", scanned_document)
    )
    assert get_row_states(results) == ["complete", "partial", "empty", "empty", "failed", "unreadable"]
    assert (results.progress.document_count, results.progress.finished_count, results.progress.cost) == (6, 6, None)
    [table] = build_export_tables(results.schema, results.rows.values())
    assert table.columns == ["document", "name", "age", "status", "problem"]
    assert (table.rows[1], table.flagged_cells) == (
        ["partial-scan", "Bo", 99, "partial", "A page is a scan."],
        {(0, 2), (1, 2)},
    )


def test_stopped_job_resumes_without_repeating_requests_and_refresh_is_incremental(workspace, start_job, spec, server):
    job = start_job("Ada", "hang", "Bo")
    wait_until(lambda: len(server.requests) == 2)
    results = ExtractionResults(workspace.store, job.id)
    assert results.progress.remaining_seconds > 0
    workspace.worker.stop(job.id)
    assert (results.refresh(), get_row_states(results)) == (["hang"], ["complete", "waiting", "waiting"])
    server.enqueue_replies('{"name": "hang"}')
    wait_for_results(workspace, jobs.resume_extraction(workspace, job.id, spec))
    assert (sorted(results.refresh()), results.refresh()) == (["Bo", "hang"], [])
    assert (results.progress.counts["complete"], len(server.requests)) == (3, 4)


def test_retry_reruns_only_failures_and_cost_includes_every_attempt(workspace, data_directory, start_job, server):
    (data_directory / "config.toml").write_text(
        server.format_config() + 'prices = [{model = "m", input = 1e5, output = 0}]'
    )
    spec = workspace.resolve_model("lab:m", concurrency=1)
    server.enqueue_replies("{}", "no", "no", '{"name": "Bo"}')
    job = jobs.start_extraction(
        workspace,
        jobs.create_job(
            EXTRACTION_CONFIG, [Document(document_id, document_id, "") for document_id in ("Ada", "Bo")], spec
        ),
        spec,
    )
    results = wait_for_results(workspace, job)
    assert get_row_states(results) == ["empty", "failed"]
    wait_for_results(workspace, jobs.resume_extraction(workspace, job.id, spec, jobs.get_retryable_ids(results)))
    results.refresh()
    assert (get_row_states(results), results.progress.cost) == (["empty", "complete"], pytest.approx(4))


def test_job_stops_after_max_consecutive_failures(workspace, start_job, server):
    results = wait_for_results(
        workspace, start_job(*(f"{index} fail" for index in range(MAX_CONSECUTIVE_FAILURES + 5)))
    )
    assert (results.job.status, len(server.requests), results.progress.counts["waiting"]) == (
        "error",
        MAX_CONSECUTIVE_FAILURES,
        5,
    )


def test_correction_is_validated_inherited_by_a_rerun_and_usable_as_an_example(workspace, start_job, spec, server):
    results = wait_for_results(workspace, job := start_job("Ada", "Bo"))
    with pytest.raises(UserError, match="minimum"):
        results.correct_cell("Ada", "/age", "-1")
    results.correct_cell("Ada", "/age", "36")
    server.enqueue_replies('{"name": "Ida", "age": 1}')
    rerun_results = wait_for_results(workspace, jobs.rerun_extraction(workspace, job.id, spec))
    row = rerun_results.rows["Ada"]
    assert (row.result.values, row.result.unsupported, row.corrected_pointers) == (
        {"name": "Ida", "age": 36},
        ["/name"],
        ["/age"],
    )
    assert results.get_reviewed_documents() == [("Ada", "Ada", {"age": 36})]
    rerun_results.revert_corrections("Ada")
    assert ExtractionResults(workspace.store, rerun_results.job.id).rows["Ada"].result.values["age"] == 1


def test_list_correction_follows_its_record_after_reordering(workspace, start_job, spec, server):
    server.enqueue_replies('[{"name": "Ada"}, {"name": "Bo"}]', '[{"name": "Bo"}, {"name": "Ada"}]')
    job = start_job("Ada Bo", config=EXTRACTION_CONFIG.model_copy(update={"multiple_records": True}))
    wait_for_results(workspace, job).correct_cell("Ada Bo", "/1/age", 7)
    rerun_results = wait_for_results(workspace, jobs.rerun_extraction(workspace, job.id, spec))
    assert rerun_results.rows["Ada Bo"].result.values == [{"name": "Ada"}, {"name": "Bo", "age": 7}]


def test_correction_of_a_removed_field_is_ignored(workspace, start_job, spec, server):
    wait_for_results(workspace, job := start_job("Ada")).correct_cell("Ada", "/age", 36)
    server.enqueue_replies('{"name": "Ada"}')
    config = ExtractionConfig(json_schema={"type": "object", "properties": {"name": FIELD_SCHEMAS["name"]}})
    row = wait_for_results(workspace, jobs.rerun_extraction(workspace, job.id, spec, config)).rows["Ada"]
    assert (row.result.values, row.corrected_pointers) == ({"name": "Ada"}, [])


def test_correction_made_while_the_job_runs_is_preserved(workspace, start_job, server):
    job = start_job("Ada", "hang")
    wait_until(lambda: len(server.requests) == 2)
    ExtractionResults(workspace.store, job.id).correct_cell("Ada", "/age", 36)
    workspace.worker.stop(job.id)
    assert ExtractionResults(workspace.store, job.id).rows["Ada"].result.values["age"] == 36


def test_imported_recording_has_the_same_rows(workspace, start_job):
    results = wait_for_results(workspace, job := start_job("Ada", "fail"))
    results.correct_cell("Ada", "/age", 36)
    imported_results = ExtractionResults(
        workspace.store,
        file_format.import_recording(workspace.store, file_format.export_recording(workspace, job.id)).id,
    )
    assert build_export_tables(imported_results.schema, imported_results.rows.values()) == build_export_tables(
        results.schema, results.rows.values()
    )


def test_confirmed_row_takes_a_new_field_from_the_model(workspace, start_job, spec, server):
    wait_for_results(workspace, job := start_job("Ada")).correct_cell("Ada", "", {"name": "Ida"})
    server.enqueue_replies('{"name": "Ada", "age": 1, "city": "Rome"}')
    config = ExtractionConfig(
        json_schema={"type": "object", "properties": FIELD_SCHEMAS | {"city": {"type": "string"}}}
    )
    result = wait_for_results(workspace, jobs.rerun_extraction(workspace, job.id, spec, config)).rows["Ada"].result
    assert (result.values, result.unsupported) == ({"name": "Ida", "city": "Rome"}, ["/city"])


def test_opening_a_job_and_correcting_it_read_only_the_rows_they_need(workspace, start_job, monkeypatch):
    monkeypatch.setattr(jobs, "CHECKPOINT_INTERVAL", 4)
    job = start_job(*"abcdefghi")
    wait_until(lambda: job.status != "running")
    read_keys, parse_summary = [], document_rows.parse_summary
    monkeypatch.setattr(
        document_rows,
        "parse_summary",
        lambda stored_run: read_keys.append(stored_run["key"]) or parse_summary(stored_run),
    )
    assert (ExtractionResults(workspace.store, job.id).progress.counts["complete"], read_keys) == (9, ["i"])
    ExtractionResults(workspace.store, job.id).correct_cell("c", "/age", 3)
    assert {*read_keys} == {"i", "c"}


def test_progress_checkpoint_is_updated_with_later_changes(workspace, start_job, spec, server):
    results = wait_for_results(workspace, job := start_job("Ada", "fail", "Bo"))
    results.correct_cell("Bo", "/age", 3)
    wait_for_results(workspace, job).revert_corrections("Bo")
    results.correct_cell("Ada", "/age", 36)
    server.enqueue_replies("{}")
    row_flags = wait_for_results(workspace, jobs.resume_extraction(workspace, job.id, spec, ["fail"])).flags
    assert [row_flags.find_indexes(name) for name in ("corrected", "empty", "unsupported", "retryable")] == [
        [0],
        [1],
        [2],
        [],
    ]
    with workspace.store.database.write_transaction() as connection:
        connection.execute("DELETE FROM progress_checkpoints")
    assert ExtractionResults(workspace.store, job.id).flags == row_flags


def test_job_opens_when_the_database_is_not_writable(workspace, start_job, monkeypatch):
    job = start_job("Ada")
    wait_until(lambda: job.status != "running")

    def raise_disk_full():
        raise StoreError("The disk is full.")

    monkeypatch.setattr(workspace.store.database, "write_transaction", raise_disk_full)
    assert get_row_states(ExtractionResults(workspace.store, job.id)) == ["complete"]


def test_search_is_literal_and_case_insensitive_in_any_script(workspace, start_job):
    rows = wait_for_results(workspace, start_job('100% "Sure"!', "ÉTÉ [a*]", "林晓舟", Document("Scan_1", "", ""))).rows
    expected_indexes = {'% "sure"!': [0], "_": [3], "été [A*": [1], "é?": [], "晓": [2], "text": [], "\0\ud800": []}
    assert {text: rows.search(text) for text in expected_indexes} == expected_indexes


def test_export_lists_corrected_cells_and_confirmed_rows(workspace, start_job):
    results = wait_for_results(workspace, start_job("Ada", "Bo", "Cy"))
    results.correct_cell("Ada", "/age", 36)
    results.correct_cell("Bo", "", {"name": "Bo"})
    [table] = build_export_tables(results.schema, results.rows.values())
    assert [row[table.columns.index("corrected")] for row in table.rows] == ["/age", "all", None]


@pytest.mark.parametrize("input_text", ["1e999", "NaN", "-Infinity"])
def test_non_finite_number_is_rejected_as_a_correction(workspace, start_job, input_text):
    config = ExtractionConfig(json_schema={"type": "object", "properties": FIELD_SCHEMAS | {"age": {"type": "number"}}})
    with pytest.raises(UserError, match="does not match"):
        wait_for_results(workspace, start_job("Ada", config=config)).correct_cell("Ada", "/age", input_text)
