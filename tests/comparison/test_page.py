import pytest

from components.compare import suite_draft
from components.compare.examples import EXAMPLES, build_job_data
from components.markdown.escaping import escape_markdown
from tests.comparison.mock_models import respond_as_mock_model
from tests.comparison.page_actions import click_button, get_page_html, get_page_state, get_page_text, send_prompt
from tests.support.app_actions import navigate_to_url
from tests.support.mock_model_server import MockReply, build_error_response
from tests.support.polling import wait_until
from turnscope.comparison import exports, runner, voting
from turnscope.comparison.job_data import COMPARE_JOB, Cell, ComparisonJobData, Vote
from turnscope.comparison.suite import Column, parse_suite
from turnscope.comparison.suite_io import read_suite_file
from turnscope.errors import UserError
from turnscope.extraction import jobs
from turnscope.extraction.config import ExtractionConfig
from turnscope.extraction.documents import read_documents
from turnscope.extraction.results import ExtractionResults
from turnscope.recordings import file_format, playback
from turnscope.storage.errors import StoreError


def get_sent_histories(server, model):
    return [
        [message["content"] for message in request.messages]
        for request in server.requests
        if request.body["model"] == model
    ]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_every_example_runs(workspace, server, wait_for_results, example):
    server.respond = respond_as_mock_model
    job_data = build_job_data(example, [Column(model="lab:accurate")])
    job_data.suite = job_data.suite | {"embedder": "lab:e"}
    result_index = wait_for_results(runner.start_comparison(workspace, job_data))
    assert [entry.run.status for entry in result_index.cells.values()] == ["ok"] * job_data.cell_count
    assert not result_index.get_retryable_cells()


def test_each_column_continues_from_its_own_history(open_page, server):
    replies_by_model = {
        "a": [MockReply("A1"), MockReply("A2"), MockReply("A3")],
        "b": [build_error_response(401, "No"), MockReply("B2", finish_reason="length"), MockReply("B3")],
    }
    server.respond = lambda request: replies_by_model[request.body["model"]].pop(0)
    app = open_page("compare", model=["lab:a", "lab:b"])
    for text in ("one", "two", "three"):
        send_prompt(app, text)
    assert get_sent_histories(server, "a")[-1] == ["one", "A1", "two", "A2", "three"]
    assert get_sent_histories(server, "b")[-1] == ["two", "B2", "three"]
    assert "A3" in get_page_text(app) and "B3" in get_page_text(app)


def test_one_model_can_be_two_columns(open_page, server):
    app = open_page("compare", model=["lab:m", "lab:m"])
    get_page_state(app).columns_by_key["column:lab:m:1"] = Column(model="lab:m", system="Rhyme.")
    send_prompt(app, "Hi")
    assert sorted(get_sent_histories(server, "m")) == [["Hi"], ["Rhyme.", "Hi"]]
    assert escape_markdown("lab:m (2)") in get_page_text(app)


def test_transferred_messages_are_sent_only_after_a_click(open_page, server, call_model, workspace):
    call_model(messages="Transferred")
    app = open_page("compare", model="lab:other", **{"from": workspace.store.list_all_runs()[0].id})
    assert len(server.requests) == 1
    click_button(app, "Send to these models")
    assert get_sent_histories(server, "other") == [["Transferred"]]


def test_a_suite_is_edited_saved_and_restored_after_a_reload(open_page, workspace):
    app = open_page("compare", model="lab:m", mode="suite", edit="file")
    app.text_area(key="compare-yaml").set_value(invalid_yaml := "name: Sample\ncases: [a").run()
    assert app.text_area(key="compare-yaml").value == invalid_yaml and "not valid YAML" in app.warning[0].value
    app.text_area(key="compare-yaml").set_value("name: Sample\ncases: [a, b, c]").run()
    click_button(app, "Save")
    assert workspace.store.load_items("suite")["Sample"]["columns"] == [{"model": "lab:m"}]
    assert open_page("compare", model="lab:m", mode="suite").button(key="compare-run").label == "Run 3 cells"


def test_an_extractions_corrected_rows_become_expected_values(open_page, workspace, server):
    server.respond = lambda request: MockReply('{"name": "Ida"}')
    schema = {"type": "object", "properties": {"name": {"type": "string"}, "city": {"type": "string"}}}
    job = jobs.create_job(
        ExtractionConfig(json_schema=schema),
        read_documents([("a.txt", b"Ada"), ("b.txt", b"Bo")]),
        workspace.resolve_model("lab:m"),
    )
    jobs.start_extraction(workspace, job, workspace.resolve_model("lab:m"))
    wait_until(lambda: job.status != "running")
    ExtractionResults(workspace.store, job.id).correct_cell("a.txt", "/name", "Ada")
    app = open_page("compare", model="lab:m", extraction=job.id)
    assert get_page_state(app).draft["cases"] == [{"id": "a.txt", "text": "Ada", "fields": {"name": "Ada"}}]
    assert app.button(key="compare-run").label == "Run 1 cell"
    ExtractionResults(workspace.store, job.id).correct_cell("a.txt", "", {"name": "Ada"})
    app = open_page("compare", model="lab:m", extraction=job.id)
    assert get_page_state(app).draft["cases"][0]["fields"] == {"name": "Ada", "city": None}


@pytest.mark.parametrize("is_conversation", [True, False])
def test_recording_is_shown_without_a_model_or_a_request(
    open_page, workspace, data_directory, server, start_job, wait_for_results, is_conversation
):
    wait_for_results(job := start_job({"cases": ["a"]}, ["lab:a", "lab:b"], conversation=is_conversation))
    (data_directory / "config.toml").write_text("")
    playback_job = playback.start_playback(
        workspace,
        file_format.import_recording(workspace.store, file_format.export_recording(workspace, job.id)),
        is_stepping=False,
    )
    page_text = get_page_text(open_page("compare", job=playback_job.id, case="1"))
    assert page_text.count("Hello there.") == 2 and "Recording" in page_text and len(server.requests) == 2


def test_a_recorded_conversation_continues_with_the_selected_model(
    open_page, workspace, server, start_job, wait_for_results
):
    wait_for_results(job := start_job({"cases": ["one"]}, ["lab:recorded"], conversation=True))
    imported_job = file_format.import_recording(workspace.store, file_format.export_recording(workspace, job.id))
    send_prompt(open_page("compare", job=imported_job.id, model="lab:selected"), "two")
    assert get_sent_histories(server, "selected") == [["one", "Hello there.", "two"]]


def test_a_link_to_a_run_opens_its_case(open_page, start_job, wait_for_results):
    result_index = wait_for_results(job := start_job({"cases": ["a", {"id": "second", "prompt": "b", "equals": "c"}]}))
    page_text = get_page_text(open_page("compare", job=job.id, run=result_index.cells[1, 0, 0].run.id))
    assert "second" in page_text and "Failed" in page_text


def test_a_start_error_is_shown_and_the_chat_input_remains(open_page, workspace, monkeypatch):
    def raise_error(*_, **__):
        raise UserError("Too many at once.")

    monkeypatch.setattr(runner, "start_comparison", raise_error)
    send_prompt(app := open_page("compare", model="lab:m"), "Hi")
    assert "Too many" in app.error[0].value and app.chat_input


def test_editing_continues_when_the_disk_is_full(open_page, workspace, monkeypatch):
    def raise_error(*_, **__):
        raise StoreError("The disk is full.")

    app = open_page("compare", model="lab:m", mode="suite", edit="file")
    monkeypatch.setattr(type(workspace.store), "save_item", raise_error)
    app.text_area(key="compare-yaml").set_value("cases: [a, b, c]").run()
    assert "disk is full" in app.error[0].value
    assert app.button(key="compare-run").label == "Run 3 cells"


@pytest.mark.parametrize("system_messages", [("Be kind.", "Be kind."), ("Be kind.", "Be brief.")])
def test_the_report_contains_each_system_message_once(start_job, wait_for_results, system_messages):
    result_index = wait_for_results(
        start_job(suite_source := {"cases": [{"prompt": "Hi", "system": system} for system in system_messages]})
    )
    report = exports.export_results(result_index, parse_suite(suite_source), "html", []).decode()
    assert [report.count(system) for system in system_messages] == [1, 1]


def test_an_unknown_job_id_opens_the_start_screen(open_page):
    assert "does not exist" in get_page_text(open_page("compare", job="unknown", model="lab:m"))


def test_spreadsheet_columns_can_be_mapped_to_case_keys(open_page, workspace):
    csv_rows = "\nHow long?;30 days\nWhy so?;"
    workspace.store.save_item("draft", "suite", read_suite_file("s.csv", f"Question?;Expected{csv_rows}".encode()))
    app = open_page("compare", model="lab:m", mode="suite")
    assert escape_markdown("“Question?”") in app.warning[0].value
    for case_key in ("prompt", "contains"):
        next(selectbox for selectbox in app.selectbox if selectbox.label.startswith("Use")).set_value(case_key).run()
    assert get_page_state(app).draft == read_suite_file("s.csv", f"prompt;contains{csv_rows}".encode())
    assert app.button(key="compare-run").label == "Run 2 cells"


@pytest.mark.parametrize("button_key", ["compare-run", "compare-pilot"])
@pytest.mark.usefixtures("unexpiring_idempotency_keys")
def test_a_double_submission_starts_one_suite(open_page, workspace, server, button_key):
    app = open_page("compare", model="lab:m", mode="suite")
    for _ in range(2):
        navigate_to_url(app, job=None, mode="suite").button(key=button_key).click().run()
        wait_until(lambda: not workspace.worker.active_job_count)
    assert len(workspace.store.list_jobs("compare")) == 1
    assert len(server.requests) == 2


@pytest.mark.usefixtures("unexpiring_idempotency_keys")
def test_a_double_submission_that_repeats_the_yaml_edit_starts_one_suite(open_page, workspace):
    app = open_page("compare", model="lab:m")
    for padding in ("", "\n"):
        yaml_editor = navigate_to_url(app, job=None, mode="suite", edit="file").text_area(key="compare-yaml")
        yaml_editor.set_value(f"cases: [Hi]{padding}").run().button(key="compare-run").click().run()
        wait_until(lambda: not workspace.worker.active_job_count)
    assert len(workspace.store.list_jobs("compare")) == 1


@pytest.mark.usefixtures("unexpiring_idempotency_keys")
def test_a_double_submission_starts_one_conversation(open_page, workspace, server):
    app = open_page("compare", model="lab:m")
    for _ in range(2):
        send_prompt(navigate_to_url(app, job=None), "Hi")
    assert len(workspace.store.list_jobs("compare")) == 1
    assert len(server.requests) == 1


@pytest.mark.usefixtures("unexpiring_idempotency_keys")
def test_the_same_prompt_can_be_repeated_after_new(open_page, workspace):
    app = open_page("compare", model="lab:m")
    for _ in range(2):
        send_prompt(app, "Hi")
        click_button(app, "New")
    assert len(workspace.store.list_jobs("compare")) == 2


@pytest.mark.parametrize("case_number", ["0", "2", "x"])
def test_an_invalid_case_number_shows_the_grid(open_page, start_job, wait_for_results, case_number):
    wait_for_results(job := start_job({"cases": ["a"]}))
    assert open_page("compare", job=job.id, case=case_number).get("bidi_component")


def test_run_the_rest_applies_the_spending_cap_and_keeps_votes_from_another_tab(open_page, workspace, wait_for_results):
    job_data = ComparisonJobData(suite={"cases": ["a", "b"]}, columns=[Column(model="lab:a"), Column(model="lab:b")])
    result_index = wait_for_results(job := runner.start_comparison(workspace, job_data, cells=[Cell(0, 0), Cell(0, 1)]))
    app = open_page("compare", job=job.id)
    vote = Vote(runs=tuple(result_index.runs), winner=None)
    voting.cast_vote(result_index, vote)
    app.number_input(key=f"compare-cap:{job.id}").set_value(5.0)
    click_button(app, "Run the rest")
    assert "spending cap cannot be enforced" in app.error[0].value  # the mock models have no price
    app.number_input(key=f"compare-cap:{job.id}").set_value(None)
    click_button(app, "Run the rest")
    wait_until(lambda: not workspace.worker.active_job_count)
    assert len(workspace.store.list_runs(job.id)) == 4
    assert COMPARE_JOB.read_job_data(workspace.store.get_job(job.id)).votes == [vote]


def test_a_columns_prompts_survive_a_reload(open_page, server):
    app = click_button(open_page("compare", model="lab:m", mode="suite"), "Prompt")
    app.text_area(key="column:lab:m:0:own-system").set_value("Rhyme.").run()
    app.text_area(key="column:lab:m:0:own-prompt").set_value("Capital of {{country}}?").run()
    click_button(open_page("compare", model="lab:m", mode="suite"), "Run 2 cells")
    wait_until(lambda: len(server.requests) == 2)
    assert sorted(get_sent_histories(server, "m"))[0] == ["Rhyme.", "Capital of Australia?"]
    send_prompt(open_page("compare", model="lab:m"), "Hi")
    assert get_sent_histories(server, "m")[-1] == ["Rhyme.", "Hi"]


def test_a_spreadsheet_keeps_the_shared_keys_and_a_suite_file_replaces_them(monkeypatch):
    draft = suite_draft.DEFAULT_SUITE | {"system": "Be brief.", "repeat": 3}
    monkeypatch.setattr(suite_draft, "get_draft", lambda: draft)
    spreadsheet_suite = {"name": "table", "cases": [{"prompt": "Hi"}]}
    suite = {"name": "suite", "temperature": 0, "cases": ["Hi"]}
    assert suite_draft.merge_with_draft(spreadsheet_suite) == spreadsheet_suite | {"system": "Be brief.", "repeat": 3}
    assert suite_draft.merge_with_draft(suite) == suite
    draft["prompt"] = "Translate {{word}}"
    assert suite_draft.merge_with_draft(spreadsheet_suite)["prompt"] == "Translate {{word}}"


def test_provider_errors_are_not_shown_as_failed_repeats(open_page, server, start_job, wait_for_results):
    server.respond = lambda request: build_error_response(401, "No")
    wait_for_results(job := start_job({"cases": [{"prompt": "Hi", "contains": "a"}]}, repeat=2))
    grid_data = open_page("compare", job=job.id).get("bidi_component")[0].proto.json
    assert "2 provider errors" in grid_data and "passed" not in grid_data


def test_cards_show_their_settings_and_mark_the_fastest_complete_answer(open_page, server, start_job, wait_for_results):
    replies_by_model = {
        "truncated": MockReply("A", finish_reason="length"),
        "fast": MockReply("B"),
        "slow": MockReply("C", delay=0.3),
    }
    server.respond = lambda request: replies_by_model[request.body["model"]]
    columns = ["lab:truncated", {"model": "lab:fast", "temperature": 0.5}, "lab:slow"]
    result_index = wait_for_results(job := start_job({"cases": ["Hi"]}, columns, conversation=True))
    app = open_page("compare", job=job.id)
    card_html_fragments = get_page_html(app).split('<dl class="compare-metrics">')[1:]
    fastest_column = min((1, 2), key=lambda column: result_index.cells[0, column, 0].run.totals.total_seconds)
    assert ["Total time</dt><dd><mark>" in card_html for card_html in card_html_fragments] == [
        column == fastest_column for column in range(3)
    ]
    assert "temperature 0.5" in get_page_text(app)
    assert any("<dt>Answers</dt><dd>3</dd>" in element.proto.body for element in app.get("html"))


@pytest.mark.parametrize(
    ("models", "can_vote"),
    [
        (["unauthorized", "unauthorized"], False),
        (["accurate", "unauthorized"], False),
        (["accurate", "inaccurate"], True),
    ],
)
def test_vote_is_offered_only_for_two_answers(open_page, server, start_job, wait_for_results, models, can_vote):
    server.respond = respond_as_mock_model
    wait_for_results(job := start_job({"cases": ["Hi"]}, [f"lab:{model}" for model in models], conversation=True))
    assert ("Vote blind" in [button.label for button in open_page("compare", job=job.id).button]) == can_vote
