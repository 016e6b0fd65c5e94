"""Actions on any page under AppTest."""

from components import url_state


def click_button(app, label, exact=True):
    """Click the first button whose label equals `label` or, unless `exact`, starts with it."""
    buttons = (button for button in app.button if (button.label == label if exact else button.label.startswith(label)))
    next(buttons).click().run()
    assert not app.exception, app.exception[0].stack_trace
    return app


def navigate_to_url(app, **parameters):
    """Change the URL as the browser's history does, which can return to an earlier one. None removes a parameter."""
    del app.session_state[url_state.SESSION_KEY]
    app.query_params = {name: value for name, value in (app.query_params | parameters).items() if value is not None}
    return app.run()
