"""Actions on the Compare page under AppTest."""

from components.compare.page_state import CompareState
from tests.support import app_actions


def click_button(app, label):
    return app_actions.click_button(app, label, exact=False)


def send_prompt(app, text):
    app.chat_input[0].set_value(text).run()
    assert not app.exception, app.exception[0].stack_trace


def get_page_text(app):
    element_types = ("markdown", "caption", "subheader", "info", "success", "warning", "error")
    return " ".join(element.value for element_type in element_types for element in app.get(element_type))


def get_page_html(app):
    return " ".join(element.proto.body for element in app.get("html"))


def get_page_state(app):
    return app.session_state[CompareState.get_session_key()]
