"""Helpers that operate and read the Extract page."""

import json

from tests.support import app_actions
from tests.support.polling import wait_until
from turnscope.extraction.results import ExtractionResults

PERSON_SCHEMA_SOURCE = "class Person(TypedDict, total=False):\n    name: str\n    age: int\n"


def click_button(app, label):
    return app_actions.click_button(app, label, exact=False)


def click_menu_buttons(app, menu_name, *labels):
    for label in labels:
        app.session_state[f"extract-{menu_name}"] = True
        app.run()
        app.session_state[f"extract-{menu_name}"] = True
        click_button(app, label)


def get_query_param(app, name):
    value = app.query_params.get(name)
    return value[0] if isinstance(value, list) else value


def wait_for_results(workspace, app):
    wait_until(lambda: workspace.worker.get_job(get_query_param(app, "job"), with_data=False).status != "running")
    app.run()
    assert not app.exception, app.exception[0].stack_trace
    return ExtractionResults(workspace.store, get_query_param(app, "job"))


def get_component_data(app, key, value=None):
    payloads = [json.loads(element.proto.json) for element in app.get("bidi_component")]
    return next(data for data in payloads if key in data and value in (None, data[key]))


def get_table_rows(app, label="Results"):
    return [[cell["text"] for cell in row] for row in get_component_data(app, "label", label)["rows"]]


def get_page_text(app):
    return " ".join(element.value for kind in ("markdown", "caption", "error", "warning") for element in app.get(kind))


def select_schema_view(app, name):
    app.button_group(key="extract-view").set_value(name).run()


def upload_files(app, **files):
    uploads = [(name.replace("_", "."), data, "application/octet-stream") for name, data in files.items()]
    next(widget for widget in app.file_uploader if widget.key.startswith("extract-upload")).set_value(uploads).run()


def paste_schema(app, source):
    select_schema_view(app, "Code")
    app.text_area(key="extract-schema-code").set_value(source).run()
