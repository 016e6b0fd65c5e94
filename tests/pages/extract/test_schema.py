import json
import threading

from components.extract import schema_card
from components.extract.field_editor import apply_editor_changes, convert_to_rows
from components.extract.page_state import ExtractState
from tests.pages.extract.page_actions import (
    PERSON_SCHEMA_SOURCE,
    click_button,
    click_menu_buttons,
    get_page_text,
    get_table_rows,
    paste_schema,
    select_schema_view,
)
from tests.support.mock_model_server import MockReply
from tests.support.polling import wait_until
from turnscope.python_source.schema_parser import parse_schema


def test_script_with_several_schemas_requires_a_selection(app):
    paste_schema(app, "class Pet(BaseModel):\n    name: str\nclass Car(BaseModel):\n    wheels: int")
    click_button(app, "Car")
    assert list(parse_schema(app.text_area(key="extract-schema-code").value)["properties"]) == ["wheels"]


def test_selecting_another_schema_can_be_undone(app):
    paste_schema(app, PERSON_SCHEMA_SOURCE)
    app.selectbox(key="extract-schema").set_value("example:review").run()
    assert "Brewlark" in get_table_rows(app, "Documents read")[0][1]
    click_button(app, "Undo")
    assert app.text_area(key="extract-schema-code").value == PERSON_SCHEMA_SOURCE


def test_a_schema_is_saved_reopened_and_deleted(app, workspace, open_page):
    paste_schema(app, PERSON_SCHEMA_SOURCE)
    app.session_state["extract-schema-name"] = "People"
    click_menu_buttons(app, "save", "Save schema")
    app = open_page("extract", model="lab:m")
    app.selectbox(key="extract-schema").set_value("saved:People").run()
    click_menu_buttons(app, "save", "Delete")
    assert not workspace.store.load_items("schema")
    assert [row[0] for row in get_table_rows(app, "Fields")] == ["name", "age"]


def test_all_four_schema_forms_parse_to_the_same_fields(app):
    select_schema_view(app, "Four forms")
    field_names = [list(parse_schema(code.value)["properties"]) for code in app.code]
    assert field_names == [["name", "email", "phone", "company"]] * 4


def test_the_field_editor_builds_record_lists_and_retains_invalid_rows():
    initial_rows = convert_to_rows(parse_schema(PERSON_SCHEMA_SOURCE))
    pets_row = {"path": "pets", "type": "record", "is_list": True}
    changes = {
        "edited_rows": {0: {"choices": ["Ada"]}},
        "deleted_rows": [1],
        "added_rows": [pets_row, {"type": "text"}],
    }
    assert [row.path for row in apply_editor_changes(initial_rows, changes).rows] == ["name", "pets"]
    assert "pets" in apply_editor_changes(initial_rows, changes).error_message
    changes["added_rows"].append({"path": "pets.kind", "description": None})
    field_schemas = apply_editor_changes(initial_rows, changes).schema["properties"]
    assert (field_schemas["name"]["anyOf"][0]["enum"], list(field_schemas["pets"]["items"]["properties"])) == (
        ["Ada"],
        ["kind"],
    )


def test_a_model_generates_a_schema_and_a_failed_generation_changes_nothing(app, workspace, server):
    generated_field = {
        "name": "monthly rent",
        "description": "The rent",
        "type": "number",
        "list": False,
        "choices": ["x"],
    }
    server.enqueue_replies("Sorry, no.", json.dumps({"fields": [generated_field]}))
    select_schema_view(app, "Describe")
    app.text_area(key="extract-sentence").set_value("The rent").run()
    for expected_fields in (["name", "email", "phone", "company"], ["monthly_rent"]):
        click_button(app, "Draft the schema")
        wait_until(lambda: not workspace.worker.list_active_runs())
        app.run()
        draft = app.session_state[ExtractState.get_session_key()].draft
        assert list(draft.schema_draft.schema["properties"]) == expected_fields
        assert ("not valid JSON" in get_page_text(app)) == (len(expected_fields) > 1)


def test_a_generation_that_finishes_during_a_script_run_is_applied(app, workspace, server, monkeypatch):
    def apply_then_finish_generation(draft):
        apply_generated_schema(draft)
        if draft.generation_run_id:
            release_event.set()
            wait_until(lambda: not workspace.worker.list_active_runs())

    release_event, apply_generated_schema = threading.Event(), schema_card._apply_generated_schema
    monkeypatch.setattr(schema_card, "_apply_generated_schema", apply_then_finish_generation)
    generated_field = {"name": "rent", "description": "", "type": "number", "list": False, "choices": []}
    server.enqueue_replies(MockReply(json.dumps({"fields": [generated_field]}), release_condition=release_event.is_set))
    select_schema_view(app, "Describe")
    app.text_area(key="extract-sentence").set_value("The rent")
    click_button(app, "Draft the schema")
    assert list(app.session_state[ExtractState.get_session_key()].draft.schema_draft.schema["properties"]) == ["rent"]
