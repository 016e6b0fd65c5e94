import json

from components.extract import correction_editor
from tests.pages.extract.page_actions import (
    PERSON_SCHEMA_SOURCE,
    click_button,
    click_menu_buttons,
    get_component_data,
    get_page_text,
    get_query_param,
    get_table_rows,
    paste_schema,
    wait_for_results,
)


def test_an_unsupported_value_can_be_confirmed(open_extraction):
    app = open_extraction("Invent a name", doc="0", cell="/name")
    click_button(app, "Keep it")
    assert get_component_data(app, "label", "Results")["rows"][0][2]["flags"] == ["corrected"]


def test_json_editor_applies_valid_json_and_retains_invalid_json(open_extraction):
    app = open_extraction("Ada")
    for input_text, expected_age in (('{"name": "Ada", "age": ', ""), ('{"name": "Ada", "age": 36}', "36")):
        app.session_state["extract-panel-Source"] = "JSON"
        widget = app.run().text_area[0]
        app.session_state["extract-panel-Source"] = "JSON"
        widget.set_value(input_text).run()
        assert get_table_rows(app)[0][3] == expected_age
        assert expected_age or app.text_area[0].value == input_text


def get_cell_input(app):
    return next(widget for widget in app.text_input if widget.key.startswith("extract-cell"))


def test_a_rejected_correction_is_retained_for_editing(open_extraction):
    app = open_extraction("Ada", doc="0", cell="/age")
    get_cell_input(app).set_value("old").run()
    assert (get_cell_input(app).value, get_table_rows(app)[0][3]) == ("old", "")
    assert "does not match" in app.error[0].value
    get_cell_input(app).set_value("40").run()
    assert get_table_rows(app)[0][3] == "40" and not app.error


def test_corrections_survive_a_rerun_and_serve_as_examples(open_extraction, workspace, server):
    app = open_extraction("Invent Ada", "Bo", doc="0", cell="/name")
    get_cell_input(app).set_value("Ada").run()
    first_job_id = get_query_param(app, "job")
    click_menu_buttons(app, "rerun", "Rerun with corrected rows")
    assert wait_for_results(workspace, app).job.id != first_job_id
    assert get_table_rows(app)[0][2] == "Ada"
    example_text, example_json = (message["content"] for message in server.requests[-1].messages[1:3])
    assert (example_text.splitlines()[0], json.loads(example_json)) == ("Invent Ada", {"name": "Ada"})
    app.session_state["extract-more"] = True
    assert app.run().get("page_link")[0].proto.query_string == f"extraction={get_query_param(app, 'job')}"


def test_a_confirmed_row_survives_a_new_field_and_does_not_hide_it(open_extraction, workspace, server):
    app = open_extraction("Ada of Paris")
    click_button(app, "Confirm row")
    click_menu_buttons(app, "rerun", "Change the schema")
    paste_schema(app, PERSON_SCHEMA_SOURCE + "    city: str\n")
    server.enqueue_replies('{"name": "Wrong", "age": 3, "city": "Paris"}')
    click_button(app, "Extract 1 document")
    assert wait_for_results(workspace, app).rows["0"].result.values == {"name": "Ada", "city": "Paris"}
    cells = get_component_data(app, "label", "Results")["rows"][0][2:]
    assert [cell["flags"] for cell in cells] == [["corrected"], ["corrected"], ["changed"]]


def test_a_conflict_and_a_failed_chunk_are_shown_and_the_conflict_can_be_resolved(
    open_extraction, data_directory, server
):
    (data_directory / "config.toml").write_text(server.format_config(context=600))
    app = open_extraction("\n\n".join(f"{word} " + "and so on. " * 45 for word in ("Ada", "Fail", "Bo")))
    assert get_table_rows(app)[0][1:] == ["partial", "Ada", "unknown"]
    assert "were not read" in get_page_text(app) and "disagree" in get_page_text(app)
    click_button(app, "Bo")
    assert get_table_rows(app)[0][2] == "Bo" and "disagree" not in get_page_text(app)


def test_an_unedited_input_saves_no_correction(monkeypatch):
    saved_texts = []
    monkeypatch.setattr("streamlit.session_state", {"unedited": "Zed", "edited": "Ada"})
    for key in ("unedited", "edited"):
        correction_editor.create_edit_callback(key, "Zed", saved_texts.append)()
    assert saved_texts == ["Ada"]
