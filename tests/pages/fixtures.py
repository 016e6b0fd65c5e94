"""AppTest on the real app, in this process, so that a test shares its workspace and scripted server."""

from pathlib import Path

import pytest
from streamlit.testing.v1 import AppTest

from turnscope.server.owner_link import OWNER_CREDENTIALS

ROOT = Path(__file__).parents[2]


@pytest.fixture
def open_page(workspace, monkeypatch):
    """A function that opens a page, as in open_page("tools", model="lab:m"). An exception in it fails the test."""
    # Without a model list in time, the page would select another model or query the model hub.
    monkeypatch.setattr("components.model_picker.FIRST_LIST_TIMEOUT_SECONDS", 20)

    def open_page(page_name, **query_params):
        app = AppTest.from_file(str(ROOT / "app.py"), default_timeout=60)
        app.query_params.update(query_params)
        app.switch_page(f"pages/{page_name}.py").run()
        assert not app.exception, app.exception[0].stack_trace
        return app

    return open_page


@pytest.fixture
def as_owner(monkeypatch):
    """Treat AppTest, which has no cookies, as a browser that has opened the owner link."""
    monkeypatch.setattr(OWNER_CREDENTIALS, "has_owner_cookie", lambda cookies: True)
